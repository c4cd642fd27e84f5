import pytest
import time_machine
from django.utils import timezone

from tests.support.factories import make_user
from tests.support.gpus import nvidia_smi  # noqa: F401
from tests.support.launching import launch  # noqa: F401
from tests.support.ssh_home import home  # noqa: F401


@pytest.fixture
def admin(db):
    return make_user("admin")


@pytest.fixture
def clock():
    with time_machine.travel(timezone.now()) as traveller:
        yield traveller
