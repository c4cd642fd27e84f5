from django.db import models


class WatchedFolder(models.Model):
    """A folder in which every new trainer is watched, in the name of the admin who named it."""

    host = models.ForeignKey("hosts.Host", models.CASCADE, related_name="watched_folders")
    # With links resolved.
    path = models.TextField()
    owner = models.ForeignKey("accounts.User", models.SET_NULL, null=True, related_name="+")
    # What its runs are given. Without a project, each joins that of its repo.
    project = models.ForeignKey("runs.Project", models.SET_NULL, null=True, related_name="+")
    tags = models.JSONField(default=list)
    # Why the latest trainer in it could not be watched.
    error = models.TextField(blank=True)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["host", "path"], name="one_watched_folder")]


class AddedTrainer(models.Model):
    """A trainer that was watched automatically. It is kept so that a deleted run stays deleted."""

    host = models.ForeignKey("hosts.Host", models.CASCADE, related_name="+")
    identity = models.CharField(max_length=80)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["host", "identity"], name="added_once")]
