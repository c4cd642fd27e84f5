"""The config values in effect of many runs. Files are parsed only after a change."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress

import orjson
from django.db import IntegrityError, transaction

from configsync.models import CachedValues, ConfigFile, State
from configsync.reporting import drift_status, values_in_effect
from configsync.reporting.values_in_effect import RunConfig
from runs import crypto
from runs.models import Run
from runs.series.storage import sql
from runs.trainers.models import Trainer
from runs.trainers.queries import latest_by_run

# Raise this when `values_in_effect` changes its results, so that the stored ones are not used.
_VERSION = 3

# Encrypted data begins with a random number, which tells any two versions of it apart.
_STORED = """
    SELECT inputs.run_id, inputs.digest, cached.basis, cached.sealed
    FROM (
        SELECT file.run_id, md5(string_agg((
            file.id, file.path, file.layers, file.live_condition, file.allows_comments,
            substr(file.sealed_live, 1, 12),
            CASE file.path WHEN '' THEN (substr(file.sealed_repo, 1, 12), watch.repo_error) END,
            substr(watch.sealed_repo_rules, 1, 12), substr(watch.sealed_browser_rules, 1, 12),
            watch.use_repo_rules, watch.kept_secrets,
            NULLIF(review.effects, '{}'), NULLIF(review.error, '')
        )::text, '' ORDER BY file.id)) AS digest
        FROM configsync_configfile file
        JOIN configsync_watch watch USING (run_id)
        LEFT JOIN evidence_review review USING (run_id)
        WHERE file.run_id = ANY(%s::bigint[]) AND file.retired_at IS NULL
        GROUP BY file.run_id
    ) inputs LEFT JOIN configsync_cachedvalues cached USING (run_id)"""


def of_runs(
    runs: Sequence[Run], trainers: Mapping[int, Trainer | None] | None = None
) -> list[RunConfig]:
    """In the order of the runs. `trainers` are their latest ones, where the caller has them."""
    trainers = latest_by_run(runs) if trainers is None else trainers
    found: dict[int, RunConfig] = {}
    outdated: dict[int, str] = {}
    for run_id, inputs, stored_basis, sealed in sql.fetch(_STORED, [[run.pk for run in runs]]):
        basis = _basis(inputs, trainers.get(run_id))
        if basis == stored_basis:
            found[run_id] = RunConfig(**orjson.loads(crypto.decrypt(sealed)))
        else:
            outdated[run_id] = basis
    if outdated:
        found |= _renew(outdated, trainers)

    configs = [found.get(run.pk) or RunConfig(notes=["No config is watched."]) for run in runs]
    for run, config in zip(runs, configs, strict=True):
        if config.has_live_file and drift_status.is_stale(run, State.UNKNOWN):
            config.notes.insert(0, drift_status.stale_note(run))
    return configs


def _basis(inputs: str, trainer: Trainer | None) -> str:
    of_trainer = trainer and (
        trainer.pk,
        trainer.ended_at,
        trainer.superseded_at,
        trainer.other_configs,
        bool(trainer.sealed_script_arguments),
    )
    return hashlib.sha256(repr((_VERSION, inputs, of_trainer)).encode()).hexdigest()


def _renew(bases: dict[int, str], trainers: Mapping[int, Trainer | None]) -> dict[int, RunConfig]:
    """The files are read after the basis, so a change in between only outdates the result."""
    files = defaultdict(list)
    for file in ConfigFile.objects.filter(run__in=list(bases)).select_related("run__watch"):
        files[file.run_id].append(file)
    found = {
        run_id: values_in_effect.work_out(own[0].run, own, trainers.get(run_id))
        for run_id, own in files.items()
    }
    # The order of the ids keeps two requests from deadlocking.
    cached = [
        CachedValues(run_id=pk, basis=bases[pk], sealed=crypto.encrypt(orjson.dumps(found[pk])))
        for pk in sorted(found)
    ]
    # One of the runs may have been deleted meanwhile.
    with suppress(IntegrityError), transaction.atomic():
        CachedValues.objects.bulk_create(
            cached, update_conflicts=True, update_fields=["basis", "sealed"], unique_fields=["run"]
        )
    return found
