from django.urls import path

from dashboard.pages.logs import views

urlpatterns = [
    path("runs/<str:name>/logs/", views.page, name="run_logs"),
    path("runs/<str:name>/logs/add/", views.add, name="log_add"),
    path("runs/<str:name>/logs/split/", views.split, name="run_split"),
    path("runs/<str:name>/logs/<int:log_id>/", views.panel, name="log_panel"),
    path("runs/<str:name>/logs/<int:log_id>/samples/", views.samples, name="log_samples"),
    path("runs/<str:name>/logs/<int:log_id>/step-key/", views.step_key, name="log_step_key"),
    path("runs/<str:name>/logs/<int:log_id>/reread/", views.reread, name="log_reread"),
    path("runs/<str:name>/logs/<int:log_id>/stop/", views.stop, name="log_stop"),
]
