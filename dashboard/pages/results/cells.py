"""The cells of the table of results. They are too many to render with a template each."""

import math
from collections.abc import Collection

from django.utils.html import format_html
from django.utils.safestring import SafeString

from dashboard.pages.tags import state
from dashboard.queries.table.columns import Column
from dashboard.queries.table.rows import Row
from dashboard.queries.table.sets import RunSet
from runs.text import number, shortened_beside

_VALUE_CHARACTERS = 36


def _muted(text: str) -> SafeString:
    return format_html('<span class="muted">{}</span>', text)


def config_value(runs: RunSet, key: str, others: Collection[str]) -> SafeString:
    """`others` are the key's values in other runs, from which a shortened one still differs."""
    config, text = runs.rows[0].config, runs.text(key)
    how = next((row.config.changes[key] for row in runs.rows if key in row.config.changes), "")
    if key not in config.texts and not how:
        return _muted(text)
    short = shortened_beside(text, others, _VALUE_CHARACTERS)
    if how:
        return format_html(
            '<details><summary><code>{}</code> <span class="badge warn">changed</span></summary>'
            '<p class="under">{}</p></details>',
            short,
            how,
        )
    if short == text:
        return format_html("<code>{}</code>", text)
    markup = '<details><summary><code>{}</code></summary><pre tabindex="0">{}</pre></details>'
    return format_html(markup, short, text)


def run_result(row: Row, column: Column) -> str:
    value = row.value(column)
    if value is None:
        return _muted("–")
    if isinstance(value, float) and not math.isfinite(value):
        return state("invalid", "NaN" if math.isnan(value) else "∞" if value > 0 else "−∞")
    return format_html('<span title="{}">{}</span>', value, number(value))


def mean_result(runs: RunSet, column: Column) -> str:
    result = runs.result(column)
    if not result.count:
        return _muted("–")
    if result.non_finite:
        shown = state("invalid", f"NaN or ±∞ in {result.non_finite} of {result.count}")
        remarks = [] if result.finite_mean is None else [f"the rest: {result.text}"]
    else:
        mean, sign, stdev = result.text.partition(" ± ")
        shown, remarks = format_html("{}{}", mean, _muted(sign + stdev)), []
    if result.count < len(runs.rows):
        remarks.append(f"from {result.count} of {len(runs.rows)} runs")
    if len(steps := runs.last_steps(column.subject)) > 1:
        remarks.append(f"ending at steps {number(steps[0])} to {number(steps[-1])}")
    return format_html('{}<div class="under">{}</div>', shown, "; ".join(remarks))
