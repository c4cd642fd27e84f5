"""The fields with which a person adds a trial to the push that they are about to request."""

from django import forms

from configsync.comparison.gates import TRIAL_ROWS, TrialPlan
from configsync.pushes import trial_plans
from runs.errors import TailboardError
from runs.models import Run


def _condition(label: str, help_text: str, example: str) -> forms.CharField:
    attributes = {"class": "mono", "placeholder": example, "autocapitalize": "off"}
    return forms.CharField(
        label=label, help_text=help_text, required=False, widget=forms.TextInput(attributes)
    )


class TrialForm(forms.Form):
    trial = forms.BooleanField(label="Judge this change with a trial", required=False)
    rows = forms.IntegerField(label="Rows that it lasts", initial=TRIAL_ROWS, required=False)
    succeed = _condition(
        "It passes if, at its end",
        "Optional. Without it, a trial passes if nothing makes it fail.",
        'mean(metric["loss"], 20) < before(mean(metric["loss"], 20))',
    )
    abort = _condition(
        "It fails as soon as",
        "Optional. NaN and a crash always fail it. With no condition at all, so does a collapse "
        "of the run's main metric.",
        'metric["grad_norm"] > 100',
    )
    abort_rows = forms.IntegerField(
        label="… for this many rows in a row", initial=1, required=False
    )
    revert = forms.BooleanField(
        label="If it fails, put the old values back without asking", initial=True, required=False
    )

    def plan(self, run: Run) -> TrialPlan | None:
        if not self["trial"].data:
            return None
        if not self.is_valid():
            raise TailboardError("The trial's numbers of rows must be whole numbers.")
        given = self.cleaned_data
        streak = 1 if given["abort_rows"] is None else given["abort_rows"]
        table = {
            "rows": TRIAL_ROWS if given["rows"] is None else given["rows"],
            "succeed": given["succeed"] or None,
            "abort": [{"when": given["abort"], "rows": streak}] if given["abort"] else [],
            "revert": given["revert"],
        }
        return trial_plans.read(table, run)
