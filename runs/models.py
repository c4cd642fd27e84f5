from functools import cached_property
from typing import Any

from django.db import models
from django.db.models.functions import Upper
from django.urls import reverse

from runs import crypto, project_names


class Activity(models.TextChoices):
    WAITING = "waiting"
    ACTIVE = "active"
    STALLED = "stalled"
    FINISHED = "finished"


class ProjectManager(models.Manager["Project"]):
    def named(self, name: str) -> "Project":
        """The project of this name in any letter case. It is made if there is none."""
        name = project_names.checked(name)
        return self.get_or_create(name__iexact=name, defaults={"name": name})[0]

    def of_repo(self, repo_name: str) -> "Project":
        """The project that a repo's runs come to. The empty name stands for no repo."""
        if known := self.filter(repo_name=repo_name.lower()).first():
            return known
        project = self.named(repo_name or project_names.DEFAULT)
        self.filter(pk=project.pk, repo_name=None).update(repo_name=repo_name.lower())
        return project


class Project(models.Model):
    """Runs that belong together, with their own overview, saved views and channels."""

    name = models.CharField(max_length=project_names.MAX_CHARACTERS)
    # In lower case, the name of the repo whose runs come here by default, so that they still do
    # after a rename. It is empty for the runs that have no repo.
    repo_name = models.TextField(null=True, unique=True)  # noqa: DJ001

    objects = ProjectManager()

    class Meta:
        constraints = [models.UniqueConstraint(Upper("name"), name="one_project_a_name")]

    def get_absolute_url(self) -> str:
        return reverse("overview", query={"project": self.name})


class ProjectField(models.ForeignKey):
    """Its default is looked up when the run is saved, so that an unsaved run needs no database."""

    def pre_save(self, model_instance: Any, add: bool) -> Any:
        if model_instance.project_id is None:
            model_instance.project = Project.objects.of_repo("")
        return super().pre_save(model_instance, add)


class Group(models.Model):
    """The runs that one log pattern matches, now or later."""

    name = models.CharField(max_length=200, unique=True)
    host = models.ForeignKey("hosts.Host", models.PROTECT, related_name="groups")
    owner = models.ForeignKey("accounts.User", models.SET_NULL, null=True, related_name="+")
    # The `WatchSpec` that each new run is made from.
    spec = models.JSONField()
    matched_at = models.DateTimeField(auto_now_add=True)
    # Empty once the pattern is no longer followed.
    scan_after = models.DateTimeField(null=True)
    error = models.TextField(blank=True)
    # How many matches have been found, and are still to be added.
    waiting = models.PositiveIntegerField(default=0, db_default=0)
    created_at = models.DateTimeField(auto_now_add=True)


class RunQuerySet(models.QuerySet["Run"]):
    def unfrozen(self) -> "RunQuerySet":
        return self.filter(archived=False).exclude(activity=Activity.FINISHED)


class Run(models.Model):
    """One training job: its logs, configs and output, all on one host."""

    name = models.CharField(max_length=200, unique=True)
    host = models.ForeignKey("hosts.Host", models.PROTECT, related_name="runs")
    project = ProjectField(Project, models.PROTECT, related_name="runs")
    group = models.ForeignKey(Group, models.SET_NULL, null=True, related_name="runs")
    owner = models.ForeignKey("accounts.User", models.SET_NULL, null=True, related_name="runs")
    created_at = models.DateTimeField(auto_now_add=True)

    output_path = models.TextField(blank=True)
    heartbeat_path = models.TextField(blank=True)
    # Why the heartbeat file is not read, unless it is only absent.
    heartbeat_error = models.TextField(blank=True)
    slurm_job = models.CharField(max_length=40, blank=True)
    # By the folder of each path that an operator added: the real folders of the grants that
    # allowed it. `runs.hosts.restrictions` keeps the run's reads and writes within them.
    granted_folders = models.JSONField(default=dict)

    activity = models.CharField(max_length=10, choices=Activity, default=Activity.WAITING)
    activity_reason = models.TextField(blank=True)
    finished_at = models.DateTimeField(null=True)
    step_budget = models.FloatField(null=True)

    archived = models.BooleanField(default=False)
    tags = models.JSONField(default=list)
    notes = models.TextField(blank=True)
    main_metric = models.TextField(blank=True)
    pinned_metrics = models.JSONField(default=list)

    objects = RunQuerySet.as_manager()

    def get_absolute_url(self) -> str:
        return reverse("run", args=[self.name])

    @property
    def frozen(self) -> bool:
        """A frozen run keeps its last drift status, opens no incidents and accepts no pushes."""
        return self.archived or self.activity == Activity.FINISHED


class Match(models.Model):
    """A log that a group's pattern found. It is kept so that a deleted run is not added again."""

    group = models.ForeignKey(Group, models.CASCADE, related_name="matches")
    path = models.TextField()
    run = models.ForeignKey(Run, models.SET_NULL, null=True, related_name="+")


class Output(models.Model):
    """How far the trainer's text log has been read."""

    run = models.OneToOneField(Run, models.CASCADE, primary_key=True, related_name="output")
    # A `runs.logs.cursor.Cursor`. Its checksums are of text that may hold secrets.
    sealed_cursor = models.BinaryField(null=True)
    # Release 0.1.0 stored these two in place of a cursor: an offset, and a digest of the bytes
    # just before it.
    offset = models.BigIntegerField(null=True)
    before = models.CharField(max_length=64, blank=True)
    # The line that is still being written, such as a progress bar.
    sealed_unfinished = models.BinaryField(null=True)
    error = models.TextField(blank=True)


class OutputLine(models.Model):
    """Encrypted, since a trainer may print a secret before its key is declared secret."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="output_lines", db_index=False)
    sealed = models.BinaryField()
    position = models.JSONField()
    step = models.FloatField(null=True)
    # False where the line was already there, so that its position is only an upper bound.
    live = models.BooleanField()

    class Meta:
        indexes = [models.Index(fields=["run", "id"])]

    @cached_property
    def text(self) -> str:
        return crypto.decrypt(self.sealed).decode()
