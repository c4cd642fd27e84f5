"""The code that each trainer started with, and the files that changed while it ran."""

from dataclasses import dataclass, field

from django.db import models

from configsync.repos.copies import unseal_json
from runs import records
from runs.text import counted, first_few


@dataclass(frozen=True, slots=True)
class FileChange:
    """Two versions of a file, with secrets masked. None stands for no file."""

    path: str
    before: str | None = None
    after: str | None = None
    # Why the text is left out, if it is.
    omitted: str = ""


@dataclass(frozen=True, slots=True)
class Behind:
    """What a commit of the run's repo has that the trainer did not start with."""

    repo_commit: str
    commits: int = 0
    # The files that differ, configs aside.
    files: list[str] = field(default_factory=list)

    @property
    def phrase(self) -> str:
        """Empty if only configs differ, since that is reported as drift."""
        if not self.files:
            return ""
        differ = f"{first_few(self.files, 3)} differ{'s' if len(self.files) == 1 else ''}"
        return f"{counted(self.commits, 'commit')} behind the repo, where {differ}"


class Code(models.Model):
    trainer = models.OneToOneField(
        "trainers.Trainer", models.CASCADE, primary_key=True, related_name="code"
    )
    recorded_at = models.DateTimeField()
    # Why nothing was recorded or, with a commit, why later changes cannot be seen.
    error = models.TextField(blank=True)

    # The clone's top folder, and the commit that was checked out when the trainer started.
    root = models.TextField(blank=True)
    commit = models.CharField(max_length=64, blank=True)
    subject = models.TextField(blank=True)
    # The trainer's start by the host's clock, in seconds since 1970.
    started_second = models.BigIntegerField(null=True)
    # The trainer's script, if it is in the clone but git does not track it.
    untracked_script = models.TextField(blank=True)

    # By path, the content id of each file that differed from the commit at the start.
    sealed_baseline = models.BinaryField(default=b"")
    # The uncommitted edits at the start, as `FileChange`s, and how many there were in all.
    sealed_edits = models.BinaryField(default=b"")
    edit_count = models.IntegerField(default=0)
    # The files, configs aside, that were written between the start and the recording.
    unknown_files = models.JSONField(default=list)
    # It is null until the commit has been compared with the run's repo.
    behind = records.field(Behind, null=True)
    # The files, configs aside, that differ from what they were at the start.
    changed = models.JSONField(default=list)

    @property
    def baseline(self) -> dict[str, str | None]:
        return unseal_json(self.sealed_baseline) if self.sealed_baseline else {}

    @property
    def edits(self) -> list[FileChange]:
        stored = unseal_json(self.sealed_edits) if self.sealed_edits else []
        return [records.load(FileChange, each) for each in stored]
