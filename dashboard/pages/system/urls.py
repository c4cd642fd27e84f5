from django.urls import path

from dashboard.pages.system import views

urlpatterns = [
    path("healthz", views.healthz, name="healthz"),
    path("system/", views.system, name="system"),
    path("system/state/", views.system_state, name="system_state"),
    path("mailbox/", views.mailbox, name="mailbox"),
    path("mailbox/letters/", views.mailbox_letters, name="mailbox_letters"),
]
