from django.urls import path

from dashboard.pages.pushes import audit, lists, preview, push, settings

urlpatterns = [
    path("pushes/", lists.inbox, name="pushes"),
    path("pushes/live/", lists.inbox_live, name="pushes_live"),
    path("pushes/batch/", lists.batch, name="pushes_batch"),
    path("pushes/<int:number>/", push.page, name="push"),
    path("pushes/<int:number>/live/", push.live, name="push_live"),
    path("pushes/<int:number>/approve/", push.approve, name="push_approve"),
    path("pushes/<int:number>/reject/", push.reject, name="push_reject"),
    path("pushes/<int:number>/cancel/", push.cancel, name="push_cancel"),
    path("pushes/<int:number>/rollback/", push.roll_back, name="push_rollback"),
    path("pushes/<int:number>/keep/", push.keep, name="push_keep"),
    path("runs/<str:name>/pushes/panel/", lists.run_panel, name="run_pushes_panel"),
    path("runs/<str:name>/push/", preview.page, name="push_preview"),
    path("runs/<str:name>/push/request/", preview.request_push, name="push_request"),
    path("runs/<str:name>/push/override/", preview.override, name="push_override"),
    path("runs/<str:name>/push/all/", preview.all_runs, name="push_all"),
    path("runs/<str:name>/push/settings/", settings.page, name="run_push_settings"),
    path("audit/", audit.page, name="audit"),
    path("audit/export/", audit.export, name="audit_export"),
]
