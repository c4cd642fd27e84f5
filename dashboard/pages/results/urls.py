from django.urls import path

from dashboard.pages.results import pickers, saved_views, ticked_runs

urlpatterns = [
    path("table/columns/", pickers.columns, name="pick_columns"),
    path("table/keys/", pickers.keys, name="pick_keys"),
    path("table/change/", ticked_runs.change, name="change_runs"),
    path("views/", saved_views.save, name="save_view"),
    path("views/<int:view_id>/delete/", saved_views.delete, name="delete_view"),
]
