"""Keeps data sets, models or folds apart, where a column of a CSV or JSON log labels the rows.

Text in a row may be any remark. A column is known to matter only once another of its labels comes
at a step that the log already had. A metric's plain name stays with the labels that had it first.
"""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any
from unicodedata import normalize
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from runs.logs import phases, ranks
from runs.logs.batch import Batch, Column
from runs.logs.formats.console.words import words_of
from runs.logs.keys import Keys
from runs.logs.names import Names
from runs.logs.values import is_blank
from runs.secrets import is_certain_secret_name

# These say what a row is about, as text or as a whole number.
_SUBJECT = re.compile(
    r"(?i)(data[ _-]?set|model|fold|seed|trial|repeat|task|env|benchmark|class|layer|client|agent"
    r"|run(?![ _-]?id))([ _-]?(name|id|idx|index))?"
)
# These tell of the process, of one example or of an event, and so of no series.
_REMARK = re.compile(
    r"(host|node|job|session|commit|device|time|date|level|status|state|message|msg|note|comment"
    r"|path|file|checkpoint|sample|example|image|text|prompt|completion|response)(s|name|stamp)?"
    r"|id|uuid|ts|ip|asctime|datetime|eta|elapsed|remaining|left|duration|runtime"
)
# Text such as `3.2 GB` or `init` is no label. `125m` and `1.3B` are, since they may be model sizes.
_MEASUREMENT_OR_START = re.compile(
    r"[-+~<]?\d[\d.,]*+ ?([KkMGT]i?B|%|[mµu]?s|sec|min|°C|W|\w+/s|s/\w+)|\d+\.\d+G"
    r"|(\d+ days?, )?\d+(:\d\d)+(\.\d+)?|\d+[dhm]( ?\d+[hms])+|\d+/\d+"
    r"|(?i:init(ial\w*)?|start|begin|setup)"
)
# An evaluation's row may repeat these counters from a training row.
_COUNTER = re.compile(r"(?i)token|sample|example|seen|elapsed|time|flop|mem")
_FEW_WORDS = re.compile(r"(?=.{1,64}\Z)\S+( \S+){0,3}")
_MOST_CHARACTERS = 200
_MOST_COLUMNS = 16
_MOST_SERIES = 100
# An epoch outweighs any step within it.
_EPOCH = 2.0**32

# By column, the checksum of a row's label, since a cursor holds no text. No label is 0.
Codes = dict[str, int]


@dataclass(frozen=True, slots=True)
class Labels:
    # The columns that are known to matter, in the order in which that showed.
    separating: list[str] = field(default_factory=list)
    # By metric, the labels that keep its plain name. Under "" are those of every other metric.
    owners: dict[str, Codes] = field(default_factory=dict)
    # What the names have been given in brackets.
    suffixes: list[str] = field(default_factory=list)
    # By column, its first label in this file, and where on the axis that stood.
    first: dict[str, list[float]] = field(default_factory=dict)
    latest: Codes = field(default_factory=dict)
    latest_at: float | None = None
    # The columns that are named like labels but are metrics, such as a loss named `class`. Each
    # held a fraction before it told any series apart.
    metrics: list[str] = field(default_factory=list)

    def restarted(self) -> "Labels":
        return Labels(self.separating, self.owners, self.suffixes, metrics=self.metrics)


@lru_cache(maxsize=16_384)
def is_subject(column: str) -> bool:
    return bool(_SUBJECT.fullmatch(column))


@lru_cache(maxsize=16_384)
def is_column(name: str) -> bool:
    """Whether its text may be a label."""
    is_remark = any(map(_REMARK.fullmatch, words_of(name))) or is_certain_secret_name(name)
    return is_subject(name) or not is_remark


@lru_cache(maxsize=4096)
def label_in(column: str, cell: str) -> str:
    """It is empty for a sentence, and for a word that `phases` gives its own series."""
    label = " ".join(cell[:_MOST_CHARACTERS].split())
    is_phase = phases.is_column(column) and (
        phases.label_in(column, label) or label.lower() in phases.NOT_LABELS
    )
    is_name = _FEW_WORDS.fullmatch(label) and not _MEASUREMENT_OR_START.fullmatch(label)
    is_label = is_subject(column) or is_name
    return label if is_label and not (is_phase or is_blank(label)) else ""


def separated(
    batch: Batch,
    texts: Mapping[str, Mapping[int, str]],
    keys: Keys,
    seen: Labels,
    earlier_metrics: Collection[str],
    names: Names,
) -> tuple[Batch, Labels]:
    """`texts` has the labels that are text, by column and row."""
    if not batch.columns or not keys.step:
        return batch, seen
    cells = _cells(batch, texts, keys, seen)
    at = _positions(batch, keys)
    latest_at = None if np.isnan(at[-1]) else float(at[-1])
    if not cells:
        owners = seen.owners or {"": {}}
        return batch, Labels(seen.separating, owners, latest_at=latest_at, metrics=seen.metrics)
    codes = {name: np.fromiter(map(_code, own), np.int64) for name, own in cells.items()}
    seen = replace(seen, owners=_with_owners(seen.owners, batch, codes, earlier_metrics))
    seen, since = _with_columns(seen, batch, keys, codes, at)
    seen = replace(seen, latest=_codes_at(codes, -1), latest_at=latest_at)
    if not seen.separating:
        return batch, seen
    columns: dict[str, Column] = {}
    suffixes = list(seen.suffixes)
    by_owner = {}
    for owner in seen.owners.values():
        if (key := str(owner)) not in by_owner:
            by_owner[key] = _suffixes(cells, codes, since, owner, suffixes)
    for metric, column in batch.columns.items():
        if metric in (keys.step, keys.epoch, keys.time, *ranks.COLUMNS):
            columns[metric] = column
            continue
        of_point = by_owner[str(seen.owners.get(metric, seen.owners[""]))][column.rows]
        for place in np.unique(of_point).tolist():
            is_own = of_point == place
            # An index is no result, and its series would go back at each new start.
            if place >= 0 and metric in since:
                is_own &= column.rows < since[metric]
            if is_own.any():
                name = metric if place < 0 else f"{metric} ({suffixes[place]})"
                ranks.add_series(columns, name, column.where(is_own), names)
    return Batch(batch.rows, columns), replace(seen, suffixes=suffixes)


def _cells(
    batch: Batch, texts: Mapping[str, Mapping[int, str]], keys: Keys, seen: Labels
) -> dict[str, list[Any]]:
    """Each row's label in each column: text, a number, or empty."""
    found: dict[str, dict[int, Any]] = {name: dict(own) for name, own in texts.items() if own}
    for name in filter(is_subject, batch.columns.keys() - {keys.step, *seen.metrics}):
        column = batch.columns[name].where(np.isfinite(batch.columns[name].values))
        if len(column.rows):
            numbers = (int(each) if each.is_integer() else each for each in column.values.tolist())
            found.setdefault(name, {}).update(zip(column.rows.tolist(), numbers, strict=True))
    known = [*dict.fromkeys([*seen.separating, *seen.first])]
    new = sorted(found.keys() - known, key=lambda n: (min(found[n]), not is_subject(n), n))
    names = [name for name in (*known, *new) if name not in seen.metrics]
    return {
        name: [found.get(name, {}).get(row, "") for row in range(batch.rows)]
        for name in names[:_MOST_COLUMNS]
    }


@lru_cache(maxsize=4096)
def _code(label: str | float) -> int:
    """`WikiText` and `wikitext` are one label."""
    return crc32(normalize("NFKC", str(label)).casefold().rstrip(".").encode(errors="replace"))


def _codes_at(codes: Mapping[str, NDArray[np.int64]], row: int) -> Codes:
    return {name: int(own[row]) for name, own in sorted(codes.items()) if own[row]}


def _positions(batch: Batch, keys: Keys) -> NDArray[np.float64]:
    """NaN for a row without a step."""
    at = np.full(batch.rows, np.nan)
    if steps := batch.columns.get(keys.step):
        at[steps.rows] = steps.values
    if epochs := batch.columns.get(keys.epoch):
        at[epochs.rows] += np.nan_to_num(epochs.values, posinf=0, neginf=0) * _EPOCH
    return at


def _with_columns(
    seen: Labels,
    batch: Batch,
    keys: Keys,
    codes: Mapping[str, NDArray[np.int64]],
    at: NDArray[np.float64],
) -> tuple[Labels, dict[str, int]]:
    """Also returns the row from which on each separating column counts."""
    first, found, metrics = dict(seen.first), [], list(seen.metrics)
    repeats_step = at == np.append(np.nan if seen.latest_at is None else seen.latest_at, at[:-1])
    for name, own in codes.items():
        if name not in first and len(rows := ((own != 0) & ~np.isnan(at)).nonzero()[0]):
            first[name] = [int(own[rows[0]]), float(at[rows[0]])]
        if name in seen.separating or name not in first:
            continue
        # A resume also goes back, but seldom to the start.
        matters = (own != 0) & (own != first[name][0]) & (at <= first[name][1])
        if is_subject(name):
            before = np.append(seen.latest.get(name, 0), own[:-1])
            changes = repeats_step & (own != before)
            # An evaluation's row without a label is no change of label if it has its own metrics.
            if (lacks_one := changes & ((own == 0) | (before == 0))).any():
                changes &= ~lacks_one | _mixing_rows(batch, keys, seen.owners, name, own)
            matters |= changes
            if (fraction := _first_fraction(batch.columns.get(name))) is not None:
                matters[fraction:] = False
                if not matters.any():
                    metrics.append(name)
        if matters.any():
            found.append((int(matters.argmax()), name))
    since = dict.fromkeys(seen.separating, 0) | {name: row for row, name in sorted(found)}
    return replace(seen, first=first, separating=list(since), metrics=metrics), since


def _first_fraction(column: Column | None) -> int | None:
    if column is None:
        return None
    rows = column.rows[np.isfinite(column.values) & (column.values != column.values.round())]
    return int(rows[0]) if len(rows) else None


def _mixing_rows(
    batch: Batch, keys: Keys, owners: Mapping[str, Codes], name: str, codes: NDArray[np.int64]
) -> NDArray[np.bool_]:
    """Rows with a label that hold a metric of the rows without one, and the other way round."""
    mixing = np.zeros(batch.rows, np.bool_)
    for metric, column in batch.columns.items():
        is_shared = phases.is_key_or_learning_rate(metric, keys) or _COUNTER.search(metric)
        if metric != name and not is_shared:
            is_labelled = name in owners.get(metric, owners[""])
            mixing[column.rows] |= (codes[column.rows] != 0) != is_labelled
    return mixing


def _with_owners(
    owners: dict[str, Codes],
    batch: Batch,
    codes: Mapping[str, NDArray[np.int64]],
    earlier_metrics: Collection[str],
) -> dict[str, Codes]:
    owners = dict(owners or {"": _codes_at(codes, 0)})
    if len(earlier_metrics) < phases.MOST_OWNERS:
        for name in sorted(batch.columns.keys() - earlier_metrics)[: phases.MOST_OWNERS]:
            if (own := _codes_at(codes, batch.columns[name].rows[0])) != owners[""]:
                owners.setdefault(name, own)
    return owners


def _suffixes(
    cells: Mapping[str, list[Any]],
    codes: Mapping[str, NDArray[np.int64]],
    since: Mapping[str, int],
    owner: Codes,
    suffixes: list[str],
) -> NDArray[np.int64]:
    """Each row's place in `suffixes`, which it extends, or -1 for the plain name."""
    parts: dict[int, list[str]] = {}
    for place, (name, start) in enumerate(since.items()):
        for row in ((codes[name][start:] != owner.get(name, 0)).nonzero()[0] + start).tolist():
            label = cells[name][row]
            # Two columns may hold the same word, so only the first can go without its name.
            is_clear = place == 0 and isinstance(label, str)
            part = f"no {name}" if label == "" else label if is_clear else f"{name} {label}"
            parts.setdefault(row, []).append(part)
    places = np.full(len(cells[name]), -1)
    known = {_code(suffix): place for place, suffix in enumerate(suffixes)}
    for row in sorted(parts):
        suffix = ", ".join(parts[row])
        if _code(suffix) not in known and len(suffixes) >= _MOST_SERIES:
            suffix = "all others"
        places[row] = known.setdefault(_code(suffix), len(suffixes))
        if places[row] == len(suffixes):
            suffixes.append(suffix)
    return places
