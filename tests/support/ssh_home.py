"""A user's `~/.ssh`, apart from that of whoever runs the tests."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import platformdirs
import pytest

from dashboard.local import binaries

needs_ssh = pytest.mark.skipif(not shutil.which("ssh"), reason="No OpenSSH client is installed.")


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A home folder with an empty SSH config, and no agent."""
    folder = tmp_path / "home"
    (folder / ".ssh").mkdir(parents=True)
    (folder / ".ssh" / "config").touch()
    # The downloaded servers stay where they are.
    monkeypatch.setenv("XDG_CACHE_HOME", platformdirs.user_cache_dir())
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    return folder


def sftp_server():
    """The stand-alone program, which a shell can start."""
    prefix = Path(binaries.openssh("sshd")).parent.parent
    folders = ("libexec", "libexec/openssh", "lib/openssh", "lib/ssh")
    return next(path for folder in folders if (path := prefix / folder / "sftp-server").exists())


@pytest.fixture
def sshd_after(make_sshd, home):
    """A server whose account runs `script` before each command and before SFTP, under `wrapper`."""

    def make(script="", wrapper=""):
        path = home / "start.sh"
        path.write_text(f'{script}\nexec sh -c "$SSH_ORIGINAL_COMMAND"\n')
        return make_sshd(
            f"SetEnv HOME={home}\nSubsystem sftp {sftp_server()}\nForceCommand {wrapper} sh {path}"
        )

    return make


@pytest.fixture
def noisy(sshd_after):
    return sshd_after("echo env ready")


def keygen(*arguments):
    subprocess.run(["ssh-keygen", "-q", *map(str, arguments)], check=True)


def new_key(path, kind="ed25519", passphrase=""):
    size = ["-b", 2048] if kind == "rsa" else []
    keygen("-t", kind, *size, "-a", 1, "-N", passphrase, "-f", path)
    return Path(f"{path}.pub").read_text()


def address(sshd):
    return f"-p {sshd.port} {sshd.user}@127.0.0.1"


def alias(name, sshd, more=""):
    return (
        f"Host {name}\n HostName 127.0.0.1\n Port {sshd.port}\n User {sshd.user}\n"
        f" IdentityFile {sshd.key}\n {more}\n"
    )


@pytest.fixture
def sockets():
    """A folder with a path short enough for sockets."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


@pytest.fixture
def agent(home, sockets, monkeypatch):
    monkeypatch.setenv("SSH_AUTH_SOCK", str(sockets / "agent"))
    # A key that needs confirmation is then always declined.
    monkeypatch.setenv("SSH_ASKPASS", shutil.which("false"))
    with subprocess.Popen(["ssh-agent", "-Da", sockets / "agent"], stdout=subprocess.PIPE) as held:
        held.stdout.readline()
        yield lambda *arguments: subprocess.run(["ssh-add", "-q", *arguments], check=True)
        held.terminate()
