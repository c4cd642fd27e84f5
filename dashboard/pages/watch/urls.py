from django.urls import path

from dashboard.pages.watch import groups, views

urlpatterns = [
    path("watch/", views.watch, name="watch"),
    path("watch/files/", views.pick_file, name="pick_file"),
    path("watch/repos/", views.pick_repo, name="pick_repo"),
    path("groups/<str:name>/", groups.edit, name="edit_group"),
    path("groups/<str:name>/delete/", groups.delete, name="delete_group"),
]
