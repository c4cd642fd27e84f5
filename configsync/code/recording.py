"""Records the code that a trainer started with, and then which of its files change."""

import posixpath
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from django.utils import timezone

from configsync.code import baselines, texts
from configsync.code.models import Behind, Code, FileChange
from configsync.code.texts import TextReader
from configsync.code.working_tree import UNHASHED, WorkingTree
from configsync.repos.copies import seal_json
from configsync.repos.git import RepoError
from configsync.repos.host_clones import CloneReader
from configsync.repos.reader import RepoReader
from configsync.snapshots.secret_values import masker
from configsync.snapshots.sides import rules_of
from runs import records
from runs.discovery.programs import invocation
from runs.hosts.restrictions import all_folders
from runs.models import Run
from runs.remote.files import FileError, Files
from runs.remote.git import Clone, CloneError, HostGit, find_clone, path_in_clone
from runs.remote.restricted import RestrictedFiles, folder_holding
from runs.trainers.models import Trainer

MAX_CHANGED = 1000
# Times are compared in whole seconds, and the trainer's own start is known to about a second.
_SLACK_SECONDS = 1


def clone_of(trainer: Trainer, files: Files) -> Clone:
    """The clone that holds the trainer's script, or else its folder."""
    within = all_folders(trainer.run)

    def find(folder: str) -> Clone:
        if within and not folder_holding(files.resolve(folder), within):
            raise CloneError("The trainer's code lies outside the run's granted folders.")
        return find_clone(files, folder, within=within)

    if (folder := posixpath.dirname(_script(trainer))) not in ("", trainer.folder):
        with suppress(CloneError, FileError):
            return find(folder)
    return find(trainer.folder)


def _script(trainer: Trainer) -> str:
    name = invocation(trainer.script_arguments)[0] if trainer.script_arguments else ""
    is_own = name.endswith(".py") and "-packages/" not in name
    return posixpath.normpath(posixpath.join(trainer.folder, name)) if is_own else ""


def _own_files(run: Run, root: str, files: Files) -> tuple[set[str], set[str]]:
    """By their paths in the clone: what the run writes, and its configs."""

    def in_clone(paths: list[str]) -> set[str]:
        real = (each for each in files.resolve_many(paths) if isinstance(each, str))
        return {posixpath.relpath(each, root) for each in real}

    written = [*run.logs.values_list("path", flat=True), run.output_path, run.heartbeat_path]
    configs = list(run.configs.values_list("path", "layers"))
    layers = {layer for _, each in configs for layer in each}
    return (
        in_clone([path for path in written if path]),
        in_clone([path for path, _ in configs if path]) | layers,
    )


def record(trainer: Trainer, clone: Clone, tree: WorkingTree, files: Files) -> Code:
    """Read the clone, and return the record unsaved."""
    if not clone.commit:
        raise CloneError(f"The git clone in {clone.root} has no commit yet.")
    git, reader = HostGit(files, clone.root), CloneReader(files, clone.root, clone.root)
    if tree.is_stale(git):
        tree.read(git)
    age_seconds = round((timezone.now() - trainer.started_at).total_seconds())
    # The reflog knows what was checked out at the start, however long ago that was.
    started, commit = (
        git.script(
            f"start=$(($(date +%s) - {age_seconds - _SLACK_SECONDS})); echo $start; "
            'git rev-parse -q --verify "HEAD@{$start}" || git rev-parse --verify HEAD'
        )
        .decode()
        .split()
    )
    committed = reader.blob_ids(commit)
    start = baselines.at_start(
        committed, tree.files, int(started), head_moved=commit != clone.commit
    )
    written, configs = _own_files(trainer.run, clone.root, files)
    edited = _without_filtered(git, [path for path in start.edited if path not in written])
    edits = list(_Edits(trainer.run, reader, git, committed, tree).read(edited[: texts.MAX_FILES]))
    script = path_in_clone(clone, _script(trainer) or "/") or ""
    return Code(
        trainer=trainer,
        recorded_at=timezone.now(),
        root=clone.root,
        commit=commit,
        subject=reader.log(commit, [], 1)[0].subject,
        started_second=int(started),
        untracked_script=script if script not in tree.files and _exists(git, script) else "",
        sealed_baseline=seal_json(start.baseline),
        sealed_edits=seal_json([records.dump(FileChange, each) for each in edits]),
        edit_count=len(edits) + len(edited[texts.MAX_FILES :]),
        unknown_files=_code_among(start.unknown, written | configs),
    )


def changed_files(code: Code, tree: WorkingTree, files: Files) -> list[str]:
    committed = CloneReader(files, code.root, code.root).blob_ids(code.commit)
    paths = baselines.changed_since(committed, code.baseline, tree.files, code.started_second or 0)
    if not paths:
        return []
    own = set().union(*_own_files(code.trainer.run, code.root, files))
    return _code_among(paths, own)


def compare_with_repo(code: Code, reader: RepoReader, repo_commit: str) -> Behind:
    """Nothing can be said of a commit that the repo lacks, such as one made on the host."""
    try:
        reader.commit(code.commit)
    except RepoError:
        return Behind(repo_commit)
    if not (count := reader.count_commits(after=code.commit, until=repo_commit)):
        return Behind(repo_commit)
    old, new, baseline = reader.blob_ids(code.commit), reader.blob_ids(repo_commit), code.baseline
    # A file may have been copied to the host by hand.
    paths = sorted(
        path
        for path in {*old, *new}
        if new.get(path) != old.get(path)
        and baseline.get(path, old.get(path)) not in (new.get(path), baselines.UNKNOWN)
    )
    configs = code.trainer.run.configs.values_list("layers", flat=True)
    return Behind(repo_commit, count, _code_among(paths, {p for each in configs for p in each}))


def _code_among(paths: list[str], own: set[str]) -> list[str]:
    return [path for path in paths if path not in own and not texts.is_config(path)][:MAX_CHANGED]


def _exists(git: HostGit, path: str) -> bool:
    with suppress(FileError):
        return bool(path and git.files.stat(f"{git.folder}/{path}"))
    return False


def _without_filtered(git: HostGit, paths: list[str]) -> list[str]:
    """A file that a filter converts, as LFS and git-crypt do, always differs from its commit."""
    if not paths:
        return []
    answer = git.script("tr '\\n' '\\0' | git check-attr -z --stdin filter", lines=paths)
    filters = answer.split(b"\0")[2::3]
    return [
        path
        for path, name in zip(paths, filters, strict=True)
        if name in (b"unspecified", b"unset")
    ]


@dataclass(frozen=True, slots=True)
class _Edits:
    run: Run
    reader: CloneReader
    git: HostGit
    committed: dict[str, str]
    tree: WorkingTree

    def read(self, paths: list[str]) -> Iterator[FileChange]:
        if not paths:
            return
        text = TextReader(rules_of(self.run), masker(self.run))
        sizes = self.reader.blob_sizes([self.committed[p] for p in paths if p in self.committed])
        for path in paths:
            state, blob = self.tree.files.get(path), self.committed.get(path, "")
            # A large file that was only copied has not been compared, and keeps its size.
            if state and state.content.startswith(UNHASHED) and state.size == sizes.get(blob):
                continue
            if refusal := text.refusal(path, max(state.size if state else 0, sizes.get(blob, 0))):
                yield FileChange(path, omitted=refusal)
            elif change := self._change(text, path, blob if blob in sizes else ""):
                yield change

    def _change(self, text: TextReader, path: str, blob: str) -> FileChange | None:
        root, after = self.git.folder, None
        try:
            if path in self.tree.files:
                inside = RestrictedFiles(self.git.files, lambda _: [root])
                after = inside.read(f"{root}/{path}", texts.MAX_FILE_BYTES + 1)
        except FileError:
            return FileChange(path, omitted="The file cannot be read.")
        before = self.reader.blobs([blob])[blob] if blob else None
        # A checkout may have changed the line ends, which is no edit.
        if before is not None and after is not None and before.splitlines() == after.splitlines():
            return None
        return text.change(path, before, after)
