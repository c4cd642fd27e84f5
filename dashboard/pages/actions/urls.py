from django.urls import path

from dashboard.pages.actions import action, arm, preview

urlpatterns = [
    path("runs/<str:name>/stop/", preview.stop, name="run_stop"),
    path("runs/<str:name>/restart/", preview.restart, name="run_restart"),
    path("runs/<str:name>/stop-on-nan/", arm.stop_on_nan, name="arm_stop_on_nan"),
    path(
        "runs/<str:name>/restart-after-crash/",
        arm.restart_after_crash,
        name="arm_restart_after_crash",
    ),
    path("runs/<str:name>/actions/panel/", action.run_panel, name="run_actions_panel"),
    path("actions/<int:number>/", action.page, name="action"),
    path("actions/<int:number>/live/", action.live, name="action_live"),
    path("actions/<int:number>/approve/", action.approve, name="action_approve"),
    path("actions/<int:number>/reject/", action.reject, name="action_reject"),
    path("actions/<int:number>/cancel/", action.cancel, name="action_cancel"),
]
