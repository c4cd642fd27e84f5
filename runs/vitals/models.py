"""The latest reading of each of a host's vitals, and its price. Earlier readings are timelines."""

from datetime import timedelta

from django.db import models
from django.utils import timezone

RETENTION = timedelta(days=30)
# Readings can be minutes apart on a host where they are costly.
_CURRENT_FOR = timedelta(minutes=11)
# A forecast that reaches further than this says nothing.
_MAX_DAYS = 365


class Reading(models.Model):
    read_at = models.DateTimeField()

    class Meta:
        abstract = True

    @property
    def is_recent(self) -> bool:
        return timezone.now() - self.read_at < _CURRENT_FOR


class GpuStatus(Reading):
    """The outcome of the latest `nvidia-smi` on a host."""

    host = models.OneToOneField("hosts.Host", models.CASCADE, primary_key=True, related_name="+")
    # Why some or all of the GPUs were not read.
    problem = models.TextField(blank=True)
    # The pid and start time of one that did not end. No other is started while it is there.
    hung_process = models.CharField(max_length=50, blank=True)
    # Since when the GPUs have been idle, with no trainer. It is kept only for a host with a price.
    idle_since = models.DateTimeField(null=True)


class Gpu(models.Model):
    """A figure is null if the latest `nvidia-smi` did not give it."""

    host = models.ForeignKey("hosts.Host", models.CASCADE, related_name="+", db_index=False)
    index = models.IntegerField()
    name = models.TextField()
    utilization_percent = models.FloatField(null=True)
    memory_used_mib = models.FloatField(null=True)
    memory_total_mib = models.FloatField(null=True)
    temperature_c = models.FloatField(null=True)
    power_w = models.FloatField(null=True)

    class Meta:
        ordering = ["index"]
        constraints = [models.UniqueConstraint(fields=["host", "index"], name="one_gpu_an_index")]


class Disk(Reading):
    host = models.ForeignKey("hosts.Host", models.CASCADE, related_name="+")
    # A folder on it. This changes as runs come and go, and the key of its incidents does not.
    folder = models.TextField()
    key = models.TextField()
    total_bytes = models.BigIntegerField()
    free_bytes = models.BigIntegerField()
    # Null unless it is filling steadily.
    growth_bytes_per_second = models.FloatField(null=True)
    # The further room that short-lived files need, such as a checkpoint's second copy.
    reserve_bytes = models.BigIntegerField(default=0)
    # When the growth was last measured.
    growth_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["id"]

    @property
    def used_bytes(self) -> int:
        return self.total_bytes - self.free_bytes

    @property
    def seconds_left(self) -> float | None:
        if not self.growth_bytes_per_second:
            return None
        seconds = max(0, self.free_bytes - self.reserve_bytes) / self.growth_bytes_per_second
        return seconds if seconds <= _MAX_DAYS * 86400 else None

    @property
    def days_left(self) -> float | None:
        return None if self.seconds_left is None else self.seconds_left / 86400


class Usage(Reading):
    """What the processes of a run's living trainers use, and what their container allows."""

    run = models.OneToOneField("runs.Run", models.CASCADE, primary_key=True, related_name="+")
    cpu_cores = models.FloatField(null=True)
    cpu_limit_cores = models.FloatField(null=True)
    # A page that several of the processes share counts once for each.
    memory_bytes = models.BigIntegerField(null=True)
    # Without a container's limit, these two describe the whole host.
    container_used_bytes = models.BigIntegerField(null=True)
    container_limit_bytes = models.BigIntegerField(null=True)
    has_memory_limit = models.BooleanField(default=False)


class Price(models.Model):
    """What a host costs from one time on, until its next price."""

    host = models.ForeignKey("hosts.Host", models.CASCADE, related_name="+")
    # Null for the first price, which also covers all the time before it was set.
    since = models.DateTimeField(null=True)
    # Zero once the price has been removed.
    dollars_per_hour = models.FloatField()

    class Meta:
        ordering = ["id"]
