from django.urls import path

from dashboard.pages.evidence import views

urlpatterns = [
    path("runs/<str:name>/evidence/panel/", views.panel, name="evidence_panel"),
    path("runs/<str:name>/restarted/", views.record_restart, name="record_restart"),
]
