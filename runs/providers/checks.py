"""When an account's machines are listed again, and what happens if the provider fails."""

from contextlib import suppress
from datetime import timedelta

from django.db.models import Q
from django.utils import timezone

from runs import crypto
from runs.errors import NotFound
from runs.hosts.models import DOWN, Host, MachineState
from runs.locks import Deadline
from runs.providers import fetching, machines, restarts
from runs.providers.fetching import ProviderError
from runs.providers.models import ProviderAccount

_INTERVAL = timedelta(seconds=60)
# While one of its hosts may be about to come back.
_QUICK_INTERVAL = timedelta(seconds=8)
_QUICK_FOR = timedelta(minutes=10)
# After this long without an answer, the states that the provider last gave are no longer shown.
_STATES_LAST = timedelta(minutes=5)
_CLAIM = timedelta(seconds=60)
_BUSY = Deadline("busy_until")


def due_accounts() -> list[int]:
    now = timezone.now()
    may_come_back = Q(machines__host__connection__in=DOWN) & (
        Q(machines__host__connection_since__gt=now - _QUICK_FOR)
        | Q(machines__restarted_at__gt=now - _QUICK_FOR)
        | Q(machines__state=MachineState.STARTING)
    )
    is_due = Q(listed_at__lt=now - _INTERVAL) | (
        may_come_back & Q(listed_at__lt=now - _QUICK_INTERVAL)
    )
    due = ProviderAccount.objects.filter(_BUSY.is_free, is_due)
    return list(due.values_list("pk", flat=True).distinct())


def check(account_id: int) -> None:
    """List the account's machines, and follow those of its hosts that have restarted."""
    # The account keeps a provider's error, and it may be removed at any time.
    with suppress(ProviderError, NotFound):
        for account in ProviderAccount.objects.filter(pk=account_id):
            if refresh(account):
                restarts.follow_hosts(account)


def refresh(account: ProviderAccount) -> bool:
    """List its machines now. Returns False if a worker is already doing that."""
    this = ProviderAccount.objects.filter(pk=account.pk)
    if not _BUSY.claim(this, _CLAIM):
        if account.error:
            raise ProviderError(account.error)
        return False
    try:
        with _BUSY.extending(this, _CLAIM):
            api_key = crypto.decrypt(account.sealed_api_key).decode()
            listed = fetching.list_machines(account.provider, api_key)
    except ProviderError as error:
        _BUSY.extend(this, timedelta(seconds=error.wait_seconds), error=str(error))
        if timezone.now() - account.listed_at > _STATES_LAST:
            machines.forget_states(Host.objects.filter(machine__account=account))
        raise
    machines.store(account, listed)
    _BUSY.release(this)
    return True
