from django.urls import path

from dashboard.pages.watch import views

urlpatterns = [
    path("watch/", views.watch, name="watch"),
    path("watch/files/", views.pick_file, name="pick_file"),
]
