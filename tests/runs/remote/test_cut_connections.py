"""On every transport, a connection that is cut gives an error, never part of a file."""

import random
from contextlib import closing

import pytest

from runs.remote import line, route
from runs.remote.files import HostError
from runs.remote.hostkeys import Pins
from runs.remote.paramiko_link import ParamikoLink
from runs.remote.signin import Credentials
from runs.remote.ssh import SshFiles
from runs.remote.system_link import SystemLink
from tests.support.shell_hosts import SHELL_KINDS
from tests.support.ssh_home import needs_ssh

DATA = random.Random(1).randbytes(100_000)


class Wire:
    """Stands between a transport and its link, and ends once either count of bytes is used up."""

    def __init__(self):
        self.receivable = self.sendable = 1 << 40

    def around(self, link):
        self._link = link
        for name in ("open_sftp", "open_shell"):
            if hasattr(link, name):
                setattr(link, name, self._opening(getattr(link, name)))
        return link

    def _opening(self, open_stream):
        def opened(**options):
            self._stream = open_stream(**options)
            return self

        return opened

    def settimeout(self, seconds):
        self._stream.settimeout(seconds)

    def recv(self, limit):
        data = self._stream.recv(min(limit, self.receivable)) if self.receivable else b""
        self.receivable -= len(data)
        return data

    def sendall(self, data):
        self._stream.sendall(data[: self.sendable])
        self.sendable = max(0, self.sendable - len(data))
        if not self.sendable:
            self.receivable = 0
            self._link.close()


@pytest.fixture(params=["paramiko", pytest.param("system", marks=needs_ssh), *SHELL_KINDS])
def wired(request, shell_hosts):
    wire = Wire()
    if request.param not in ("paramiko", "system"):
        yield (
            wire,
            shell_hosts.open(request.param, lambda: wire.around(shell_hosts.link(request.param))),
        )
        return
    sshd = request.getfixturevalue("sshd")
    parsed = line.parse(sshd.line)
    hops = route.resolve(parsed)
    is_system = request.param == "system"
    link = SystemLink(parsed, hops[-1]) if is_system else ParamikoLink(hops, Credentials())
    link.connect(Pins(sshd.host_key))
    with closing(SshFiles(wire.around(link))) as files:
        yield wire, files


def test_a_reply_that_is_cut_short_is_no_file(wired, tmp_path):
    wire, files = wired
    (tmp_path / "log").write_bytes(DATA)
    assert files.read(str(tmp_path / "log"), 1 << 20) == DATA
    wire.receivable = 60_000

    with pytest.raises(HostError):
        files.read(str(tmp_path / "log"), 1 << 20)


def test_a_write_that_is_cut_short_is_never_reported_as_done(wired, tmp_path):
    wire, files = wired
    wire.sendable = 60_000

    with pytest.raises(HostError):
        files.create(str(tmp_path / "new"), DATA)
