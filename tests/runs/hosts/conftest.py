import pytest

from runs.hosts import registry
from tests.support.shell_hosts import (
    shell_hosts,  # noqa: F401
    shell_servers,  # noqa: F401
)
from tests.support.ssh_home import (
    home,  # noqa: F401
    noisy,  # noqa: F401
    sshd_after,  # noqa: F401
)


@pytest.fixture
def pod(db, home, sshd):  # noqa: F811
    return registry.add("pod", sshd.line, actor=None).host
