"""The retention settings. A change that would delete something is shown before it is saved."""

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path

from dashboard.access import role_required, user_of
from dashboard.system import retention
from dashboard.system.expired import KINDS
from runs.accounts.models import Role


class RetentionForm(forms.Form):
    def __init__(self, request: HttpRequest) -> None:
        super().__init__(request.POST or None, initial=retention.current())
        for kind in KINDS:
            self.fields[kind.name] = forms.IntegerField(
                label=kind.label,
                help_text=kind.meaning,
                required=False,
                min_value=kind.min_days,
                max_value=retention.MAX_DAYS,
                widget=forms.NumberInput({"placeholder": "For ever"}),
            )


@role_required(Role.ADMIN)
def page(request: HttpRequest) -> HttpResponse:
    form, doomed = RetentionForm(request), []
    if form.is_valid():
        counts = retention.preview(form.cleaned_data)
        doomed = [
            (form[name].label, counts[name]) for name in form.changed_data if counts.get(name)
        ]
        # A confirmation holds only for the numbers of days that it was shown with.
        if not doomed or request.POST.get("confirmed") == str(form.cleaned_data):
            retention.change(form.cleaned_data, actor=user_of(request))
            messages.success(request, "Retention is saved, and is applied within an hour.")
            return redirect("retention")
    context = {"tab": "retention", "form": form, "doomed": doomed}
    return render(request, "system/retention.html", context)


urlpatterns = [path("system/retention/", page, name="retention")]
