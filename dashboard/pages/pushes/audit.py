"""The audit log."""

from django import forms
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.shortcuts import render

from dashboard.responses import download
from runs.audit import search
from runs.audit.models import AuditEvent
from runs.errors import TailboardError

_PAGE_SIZE = 100


class FilterForm(forms.Form):
    text = forms.CharField(label="Contains", required=False)
    action = forms.CharField(required=False, widget=forms.Select)
    actor = forms.CharField(label="Who", required=False)
    run = forms.CharField(required=False)
    since = forms.DateField(label="From", required=False, widget=forms.DateInput({"type": "date"}))
    until = forms.DateField(label="To", required=False, widget=forms.DateInput({"type": "date"}))


def page(request: HttpRequest) -> HttpResponse:
    form = FilterForm(request.GET)
    form.fields["action"].widget.choices = [("", "Any"), *((a, a) for a in search.actions())]
    events = AuditEvent.objects.none().order_by("id")
    if form.is_valid():
        events = search.matching(search.Filter(**form.cleaned_data))
    shown = Paginator(events, _PAGE_SIZE).get_page(request.GET.get("page"))
    return render(request, "audit/audit.html", {"form": form, "page": shown})


def export(request: HttpRequest) -> StreamingHttpResponse:
    form = FilterForm(request.GET)
    if not form.is_valid():
        raise TailboardError(f"The filter's {', '.join(form.errors)} is not valid.")
    return download(search.as_csv(search.Filter(**form.cleaned_data)), search.FILENAME)
