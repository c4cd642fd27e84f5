"""The dialogs in which a table's columns, and the keys to group it by, are ticked."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from dashboard.queries.selection import Selection
from dashboard.queries.table import rows, sets
from dashboard.queries.table.columns import CONFIG, STATISTICS, Column
from dashboard.queries.table.rows import Table

_MOST_LISTED = 1000


def _keys(table: Table, chosen: set[str]) -> list[tuple[str, bool, bool]]:
    """Each key, whether it is ticked, and whether it differs. The last two kinds come first."""
    differing = set(table.differing_keys)
    listed = [(key, key in chosen, key in differing) for key in table.names.keys]
    return sorted(listed, key=lambda each: (not each[1], not each[2]))[:_MOST_LISTED]


def columns(request: HttpRequest) -> HttpResponse:
    table, shown = rows.select(Selection.of_query(request.GET)), request.GET.getlist("shown")
    keys = {key for key in table.names.keys if Column(CONFIG, key).name in shown}
    metrics = [
        (name, [(column, column.name in shown) for column in (Column(k, name) for k in STATISTICS)])
        for name in table.names.metrics
    ]
    # The form sends the columns in this order, so those that are shown keep theirs.
    places = {name.partition(".")[2]: place for place, name in enumerate(shown)}
    metrics.sort(key=lambda each: places.get(each[0], len(shown)))
    context = {
        "keys": _keys(table, keys),
        "metrics": metrics[:_MOST_LISTED],
        "is_cut": max(len(metrics), len(table.names.keys)) > _MOST_LISTED,
    }
    return render(request, "results/pick_columns.html", context)


def keys(request: HttpRequest) -> HttpResponse:
    table = rows.select(Selection.of_query(request.GET))
    chosen = request.GET.getlist("shown") or sets.keys_for(table, [])
    return render(request, "results/pick_keys.html", {"keys": _keys(table, set(chosen))})
