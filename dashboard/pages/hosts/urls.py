from django.urls import path

from dashboard.pages.hosts import adding, trainers, views

urlpatterns = [
    path("add-host/", adding.add, name="host_add"),
    path("hosts/", views.hosts, name="hosts"),
    path("hosts/-/table/", views.table, name="hosts_table"),
    path("hosts/<str:name>/", views.host, name="host"),
    path("hosts/<str:name>/state/", views.state, name="host_state"),
    path("hosts/<str:name>/trainers/", trainers.trainers, name="host_trainers"),
    path("hosts/<str:name>/trainers/watch/", trainers.watch, name="host_watch_trainer"),
    path("hosts/<str:name>/watched-folders/", trainers.folders, name="host_watched_folders"),
    path("hosts/<str:name>/test/", views.test, name="host_test"),
    path("hosts/<str:name>/pause/", views.pause, name="host_pause"),
    path("hosts/<str:name>/resume/", views.resume, name="host_resume"),
    path("hosts/<str:name>/interval/", views.interval, name="host_interval"),
    path("hosts/<str:name>/remove/", views.remove, name="host_remove"),
]
