"""What people write into a run's journal."""

from django.db import models


class Note(models.Model):
    run = models.ForeignKey("runs.Run", models.CASCADE, related_name="journal_notes")
    author = models.ForeignKey("accounts.User", models.SET_NULL, null=True, related_name="+")
    # The name is copied in, so that it outlives the user.
    author_name = models.CharField(max_length=150)
    # Encrypted, since a note may quote a value before its key is declared secret.
    sealed_text = models.BinaryField()
    # The step that the note is about. It is null where the run had no rows.
    step = models.FloatField(null=True)
    created_at = models.DateTimeField(auto_now_add=True)
    edited_at = models.DateTimeField(null=True)
