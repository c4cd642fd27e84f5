from django.urls import path

from dashboard.pages.system import views

urlpatterns = [path("healthz", views.healthz, name="healthz")]
