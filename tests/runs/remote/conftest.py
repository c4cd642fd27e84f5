from contextlib import ExitStack, closing

import pytest

from runs.remote import line, route
from runs.remote.local import LocalFiles
from runs.remote.paramiko_link import ParamikoLink
from runs.remote.signin import Credentials
from runs.remote.ssh import SshFiles
from runs.remote.system_link import SystemLink
from tests.support.shell_hosts import (
    SHELL_KINDS,
    shell_hosts,  # noqa: F401
    shell_servers,  # noqa: F401
)
from tests.support.ssh_home import (
    agent,  # noqa: F401
    home,  # noqa: F401
    needs_ssh,
    noisy,  # noqa: F401
    sockets,  # noqa: F401
    sshd_after,  # noqa: F401
)


@pytest.fixture
def dial(home):  # noqa: F811
    """Open the files behind an ssh line, trusting the keys that it shows unless given pins."""
    with ExitStack() as opened:

        def connect(text, transport="paramiko", *, pins=None, **credentials):
            parsed = line.parse(text)
            hops = route.resolve(parsed)

            def link():
                if transport == "system":
                    return SystemLink(parsed, hops[-1])
                return ParamikoLink(hops, Credentials(**credentials))

            pins = pins or link().scan([])
            connected = link()
            connected.connect(pins)
            return opened.enter_context(closing(SshFiles(connected)))

        yield connect


@pytest.fixture(params=["local", "paramiko", pytest.param("system", marks=needs_ssh), *SHELL_KINDS])
def files(request, dial):
    """Each transport in turn."""
    if request.param == "local":
        return LocalFiles()
    if request.param in ("paramiko", "system"):
        return dial(request.getfixturevalue("sshd").line, request.param)
    return request.getfixturevalue("shell_hosts").open(request.param)
