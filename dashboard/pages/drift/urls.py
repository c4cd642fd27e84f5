from django.urls import include, path

from dashboard.pages.drift import history, panel, rule_form, rules, sources

_OF_A_RUN = [
    path("drift/banner/", panel.banner, name="drift_banner"),
    path("drift/panel/", panel.panel, name="drift_panel"),
    path("drift/refresh/", sources.refresh, name="drift_refresh"),
    path("drift/pin/", sources.pin, name="drift_pin"),
    path("configs/", sources.configs, name="run_configs"),
    path("configs/<int:config_id>/diff/", panel.file_diff, name="config_diff"),
    path("configs/<int:config_id>/patch/", panel.patch, name="config_patch"),
    path("configs/<int:config_id>/remove/", sources.remove, name="config_remove"),
    path("history/", history.history, name="run_history"),
    path("history/diff/", history.difference, name="history_diff"),
    path("rules/", rules.rules, name="run_rules"),
    path("rules/form/", rule_form.form, name="rule_form"),
    path("rules/form/preview/", rule_form.show_preview, name="rule_preview"),
    path("rules/form/delete/", rule_form.delete, name="rule_delete"),
    path("rules/label/", rules.label, name="rules_label"),
    path("rules/add/", rules.add, name="rules_add"),
    path("rules/reveal/", rules.clear_secret, name="rules_clear_secret"),
]

urlpatterns = [path("runs/<str:name>/", include(_OF_A_RUN))]
