"""Keeps training's and evaluation's values apart, where a column such as `split` labels the rows.

The series are named as those of console output are: a name stays with the phase that had it first.
"""

import re
from collections.abc import Mapping

import numpy as np

from runs.logs import ranks
from runs.logs.batch import Batch, Column
from runs.logs.formats.console import words
from runs.logs.keys import Keys, could_be_step
from runs.logs.names import Names

# Any word in these columns names a part of the data.
_SPLIT_COLUMN = re.compile(r"(?i)(data(set)?[ _-]?)?(split|subset|partition)")
# In these, only a word for an evaluation does: `warmup` and `decay` are parts of one curve.
_PHASE_COLUMN = re.compile(r"(?i)phase|mode|stage|set|dataset|type|kind|event|tag|prefix")
_LABEL = re.compile(r"[^\W\d_][\w .+-]{0,31}")
NOT_LABELS = ("train", "training", "fit", "none", "null", "na", "nan", "true", "false")
# Training, or a row without a label.
_TRAINING = ""
# The owners are stored with the cursor. Further names belong to training.
MOST_OWNERS = 200


def is_column(name: str) -> bool:
    return bool(_SPLIT_COLUMN.fullmatch(name) or _PHASE_COLUMN.fullmatch(name))


def label_in(column: str, cell: str) -> str:
    """The phase that a cell of such a column names. It is empty for training."""
    label = cell.strip()
    if not _LABEL.fullmatch(label) or label.lower() in NOT_LABELS:
        return _TRAINING
    return label if _SPLIT_COLUMN.fullmatch(column) or words.is_evaluation(label) else _TRAINING


def separated(
    batch: Batch, labels: Mapping[int, str], keys: Keys, owners: dict[str, str], names: Names
) -> tuple[Batch, dict[str, str]]:
    """`labels` are by row. `owners` has, by metric, the phase that keeps the plain name."""
    owners = _with_new_metrics(owners, batch, labels)
    if not labels and not any(owners.values()):
        return batch, owners
    phases = sorted({_TRAINING, *labels.values()})
    places = {label: place for place, label in enumerate(phases)}
    of_row = np.full(batch.rows, places[_TRAINING])
    of_row[list(labels)] = [places[label] for label in labels.values()]
    columns: dict[str, Column] = {}
    for metric, column in batch.columns.items():
        if is_key_or_learning_rate(metric, keys) or words.names_a_phase(metric):
            ranks.add_series(columns, metric, column, names)
            continue
        owner, of_point = owners.get(metric, _TRAINING), of_row[column.rows]
        for place in np.unique(of_point).tolist():
            phase = phases[place]
            name = metric if phase.lower() == owner.lower() else f"{phase or 'train'} {metric}"
            ranks.add_series(columns, name, column.where(of_point == place), names)
    return Batch(batch.rows, columns), owners


def _with_new_metrics(
    owners: dict[str, str], batch: Batch, labels: Mapping[int, str]
) -> dict[str, str]:
    if len(owners) >= MOST_OWNERS or batch.columns.keys() <= owners.keys():
        return owners
    new = sorted((int(c.rows[0]), name) for name, c in batch.columns.items() if name not in owners)
    owners = dict(owners)
    for row, name in new[: MOST_OWNERS - len(owners)]:
        label = labels.get(row, _TRAINING)
        # Training is sure to need the plain name of a loss, even if an evaluation comes first.
        is_reserved = "loss" in name.lower() and words.is_evaluation(label)
        owners[name] = _TRAINING if is_reserved else label
    return owners


def is_key_or_learning_rate(name: str, keys: Keys) -> bool:
    """A key is a column that holds the row's step, time or rank."""
    is_key = name in (keys.step, keys.time, *ranks.COLUMNS) or could_be_step(name)
    # An evaluation's row repeats training's learning rate, by which the step axis recognises it.
    is_schedule = words.words_of(name) in (("lr",), ("learning", "rate"))
    return is_key or is_schedule
