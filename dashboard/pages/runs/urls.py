from django.urls import path

from dashboard.pages.runs import compare, overview, plotly, report, settings, views

urlpatterns = [
    path("", overview.overview, name="overview"),
    path("overview/", overview.table, name="overview_table"),
    path("groups/<str:name>/stop/", overview.stop_group, name="stop_group"),
    path("compare/", compare.compare, name="compare"),
    path("compare/table/", compare.table, name="compare_table"),
    path("runs/<str:name>/", views.charts, name="run"),
    path("runs/<str:name>/header/", views.header, name="run_header"),
    path("runs/<str:name>/drift/", views.drift, name="run_drift"),
    path("runs/<str:name>/pushes/", views.pushes, name="run_pushes"),
    path("runs/<str:name>/incidents/", views.incidents, name="run_incidents"),
    path("runs/<str:name>/output/", views.output, name="run_output"),
    path("runs/<str:name>/report/", report.download, name="run_report"),
    path("runs/<str:name>/settings/", settings.edit, name="run_settings"),
    path("runs/<str:name>/archive/", settings.archive, name="run_archive"),
    path("runs/<str:name>/finish/", settings.finish, name="run_finish"),
    path("runs/<str:name>/delete/", settings.delete, name="run_delete"),
    path(f"static/plotly-{plotly.VERSION}.js", plotly.script, name="plotly"),
]
