"""The code of a run's trainer, and its difference from another's, for pages and the API."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from configsync.code import texts
from configsync.code.baselines import UNKNOWN
from configsync.code.models import Code, FileChange
from configsync.code.texts import TextReader
from configsync.comparison.masking import DiffLine, text_diff
from configsync.models import Repo
from configsync.repos.cache import reading
from configsync.repos.reader import RepoReader
from configsync.snapshots.secret_values import known_secrets
from configsync.snapshots.sides import rules_of
from runs.errors import TailboardError
from runs.hosts.restrictions import all_folders
from runs.models import Run
from runs.secrets import MASK, any_of, mask_secrets
from runs.trainers import queries as trainers

_MAX_LINES = 3000
# After this long, a comparison of many runs reads no further commits.
_READ_SECONDS = 3


@dataclass(frozen=True, slots=True)
class FileDiff:
    path: str
    lines: list[DiffLine]
    # Why there are no lines, if there are none.
    note: str = ""


@dataclass(frozen=True, slots=True)
class CodeDifference:
    """How one run's code at its start differs from that of the first run in a comparison."""

    run: str
    commit: str | None
    uncommitted_files: int = 0
    # None where it is not known, and for the first run.
    differs: bool | None = None
    files: list[FileDiff] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def code_of(run: Run) -> Code | None:
    return codes_by_run([run]).get(run.pk)


def codes_by_run(runs: Iterable[Run]) -> dict[int, Code]:
    latest = trainers.latest_by_run(runs).values()
    codes = Code.objects.filter(trainer__in=latest).select_related("trainer")
    return {code.trainer.run_id: code for code in codes.defer("sealed_edits", "sealed_baseline")}


def uncommitted_diff(run: Run, code: Code) -> list[FileDiff]:
    return _diffs(code.edits, _masker([run])) if code.edit_count else []


def compare(runs: Sequence[Run]) -> list[CodeDifference]:
    """Each run against the first one whose code is known. Call it in no transaction."""
    codes = {pk: code for pk, code in codes_by_run(runs).items() if code.commit}
    first = next((run for run in runs if run.pk in codes), None)
    deadline, compared = time.monotonic() + _READ_SECONDS, []
    for run in runs:
        if first is None or run.pk not in codes:
            compared.append(CodeDifference(run.name, None, notes=["Its code was not recorded."]))
        elif run is first:
            compared.append(
                CodeDifference(run.name, codes[run.pk].commit, codes[run.pk].edit_count)
            )
        else:
            pair = _Pair((first, run), (codes[first.pk], codes[run.pk]))
            compared.append(pair.difference(may_read=time.monotonic() < deadline))
    return compared


@dataclass(frozen=True, slots=True)
class _Pair:
    runs: tuple[Run, Run]
    codes: tuple[Code, Code]

    def difference(self, *, may_read: bool) -> CodeDifference:
        (old, new), name = self.codes, self.runs[1].name
        notes = [
            f"Part of the code that {run.name} started with is not known."
            for run, code in zip(self.runs, self.codes, strict=True)
            if UNKNOWN in code.baseline.values() or code.untracked_script
        ]
        committed = self._committed(may_read)
        if committed is None:
            note = (
                "The commits differ, but no repo that Tailboard can read now has both."
                if may_read
                else "The commits differ. Compare these two runs alone to see how."
            )
            command = f"To see it yourself, run `git diff {old.commit[:12]} {new.commit[:12]}`."
            return CodeDifference(name, new.commit, new.edit_count, None, [], [note, command])
        changes = list(self._changes(committed))
        if len(changes) > texts.MAX_FILES:
            notes.append(f"Only the first {texts.MAX_FILES} of {len(changes):,} files are shown.")
        if max(old.edit_count, new.edit_count) > texts.MAX_FILES:
            notes.append(f"Only {texts.MAX_FILES} uncommitted files of each run were recorded.")
        differs = True if changes else None if notes else False
        files = _diffs(changes[: texts.MAX_FILES], _masker(self.runs)) if changes else []
        return CodeDifference(name, new.commit, new.edit_count, differs, files, notes)

    def _changes(self, committed: dict[str, FileChange]) -> Iterator[FileChange]:
        old, new = ({each.path: each for each in code.edits} for code in self.codes)
        old_ids, new_ids = (code.baseline for code in self.codes)
        for path in sorted({*committed, *old, *new}):
            if path in old and path in new and old_ids[path] == new_ids[path]:
                continue
            known = [each[path] for each in (committed, old, new) if path in each]
            if omitted := next(filter(None, (each.omitted for each in known)), ""):
                yield FileChange(path, omitted=omitted)
                continue
            # Where the commits agree on a file, either run's record has the committed text.
            base = committed.get(path) or FileChange(path, known[0].before, known[0].before)
            before = old[path].after if path in old else base.before
            after = new[path].after if path in new else base.after
            # One run's uncommitted edit may be in the other's commit.
            if before != after or len(known) == 1 or path not in committed:
                yield FileChange(path, before, after)

    def _committed(self, may_read: bool) -> dict[str, FileChange] | None:
        if self.codes[0].commit == self.codes[1].commit:
            return {}
        for repo in self._repos() if may_read else ():
            with suppress(TailboardError), reading(repo, max_age_seconds=math.inf) as reader:
                return self._between_commits(reader)
        return None

    def _repos(self) -> Iterator[Repo]:
        """Those on this machine first. The commits must be in one, so that they are related."""
        yield from Repo.objects.filter(watches__run__in=self.runs, host=None).distinct()
        clones = {
            (run.host_id, code.root): run for run, code in zip(self.runs, self.codes, strict=True)
        }
        for (_, root), run in clones.items():
            if run.host.is_current:
                yield Repo(
                    location=root, host=run.host, folder=root, granted_folders=all_folders(run)
                )

    def _between_commits(self, reader: RepoReader) -> dict[str, FileChange]:
        old, new = (reader.blob_ids(code.commit) for code in self.codes)
        paths = sorted(path for path in {*old, *new} if old.get(path) != new.get(path))
        ids = {path: [old.get(path, ""), new.get(path, "")] for path in paths[: texts.MAX_FILES]}
        sizes = reader.blob_sizes([blob for pair in ids.values() for blob in pair if blob])
        rules = [rules_of(run) for run in self.runs]
        text = TextReader(replace(rules[0], secret=rules[0].secret + rules[1].secret), mask_secrets)
        changes = {path: FileChange(path, omitted=texts.TOO_LONG) for path in paths}
        wanted, room_bytes = {}, texts.MAX_TOTAL_BYTES
        for path, pair in ids.items():
            lengths = [sizes.get(blob, 0) for blob in pair]
            if refusal := text.refusal(path, max(lengths)):
                changes[path] = FileChange(path, omitted=refusal)
            elif (room_bytes := room_bytes - sum(lengths)) >= 0:
                wanted[path] = pair
        blobs = reader.blobs([blob for pair in wanted.values() for blob in pair if blob in sizes])
        for path, (before, after) in wanted.items():
            changes[path] = text.change(path, blobs.get(before), blobs.get(after))
        return changes


def _masker(runs: Iterable[Run]) -> Callable[[str], str]:
    """A key may have been declared secret since the code was recorded."""
    known = any_of(text for run in runs for text in known_secrets(run))
    return lambda text: known.sub(MASK, text)


def _diffs(changes: Iterable[FileChange], mask: Callable[[str], str]) -> list[FileDiff]:
    diffs, room = [], _MAX_LINES
    for change in changes:
        if change.omitted or room <= 0:
            diffs.append(FileDiff(change.path, [], change.omitted or texts.TOO_LONG))
            continue
        lines = text_diff(mask(change.before or ""), mask(change.after or ""))
        if len(lines) > room:
            lines[room:] = [DiffLine("gap", None, None, f"{len(lines) - room:,} more lines")]
        room -= len(lines)
        diffs.append(
            FileDiff(change.path, lines, "" if lines else "No line that can be shown differs.")
        )
    return diffs
