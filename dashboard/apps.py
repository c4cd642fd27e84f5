from importlib import import_module

from django.apps import AppConfig


class DashboardConfig(AppConfig):
    name = "dashboard"

    def ready(self) -> None:
        # Binds every `shared_task` to the configured broker.
        import_module("dashboard.celery")
