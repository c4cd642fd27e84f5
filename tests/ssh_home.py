"""A user's `~/.ssh`, apart from that of whoever runs the tests."""

import shutil

import platformdirs
import pytest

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
