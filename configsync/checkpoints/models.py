from django.db import models


class CheckpointFolder(models.Model):
    """The folder that a user named for a run's checkpoints. Without one, Tailboard searches."""

    run = models.OneToOneField(
        "runs.Run", models.CASCADE, primary_key=True, related_name="checkpoint_folder"
    )
    path = models.TextField()
    # The real folder of the grant under which an operator named it. Empty for an admin's choice.
    granted_folder = models.TextField(blank=True)
