"""Accounts at providers of rented machines, and the machines that each lists."""

from django.db import models


class ProviderName(models.TextChoices):
    RUNPOD = "runpod", "RunPod"
    VAST = "vast", "Vast.ai"


class ProviderAccount(models.Model):
    name = models.CharField(max_length=50, unique=True)
    provider = models.CharField(max_length=10, choices=ProviderName)
    sealed_api_key = models.BinaryField()
    # Whether a host is read under its new key, unconfirmed, after a restart that is reported here.
    read_after_restart = models.BooleanField(default=False)

    # When its machines were last listed, and why the latest try failed, if it did.
    listed_at = models.DateTimeField()
    error = models.TextField(blank=True)
    # The provider is not asked before then: a worker is asking, or the last try failed.
    busy_until = models.DateTimeField(null=True)

    def lock(self) -> bool:
        """Hold this before changing its machines or their hosts. False if it has been removed."""
        return ProviderAccount.objects.select_for_update().filter(pk=self.pk).exists()


class Machine(models.Model):
    """A pod or an instance as it was last listed. The first fields are a `ListedMachine`'s."""

    provider_id = models.TextField()
    name = models.TextField(blank=True)
    state = models.CharField(max_length=10)
    gpus = models.TextField(blank=True)
    # While it is stopped, the price that it last ran at.
    dollars_per_hour = models.FloatField(null=True)
    direct = models.TextField(blank=True)
    proxy = models.TextField(blank=True)
    started = models.TextField(blank=True)

    account = models.ForeignKey(ProviderAccount, models.CASCADE, related_name="machines")
    # When a list first showed its latest restart.
    restarted_at = models.DateTimeField(null=True)
    host = models.OneToOneField("hosts.Host", models.SET_NULL, null=True, related_name="machine")
    # The last of its addresses that the host has had. A host with any other address was pointed
    # elsewhere by an admin.
    host_destination = models.TextField(blank=True)

    class Meta:
        constraints = [models.UniqueConstraint("account", "provider_id", name="one_machine_an_id")]

    @property
    def label(self) -> str:
        return self.name or self.provider_id

    @property
    def destinations(self) -> list[str]:
        """The direct address comes first, since it is faster than the provider's proxy."""
        return [each for each in (self.direct, self.proxy) if each]
