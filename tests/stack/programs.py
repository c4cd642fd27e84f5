"""The programs that tests need beside `.venv`. A test fetches one that is missing.

`python -m tests.stack.programs` fetches them all, so that no test then needs the network.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from dashboard.demo.sshd import SshServer
from dashboard.local import binaries

_UV_FOLDER = Path(__file__).resolve().parents[2] / ".uv"


def compose():
    return binaries.fetch("docker-compose", "compose", "try again") / "bin" / "docker-compose"


def identity_provider():
    """It has an environment of its own, since for Python 3.11 it needs an older Authlib."""
    install = [_UV_FOLDER / "uv", "tool", "install", "--quiet", "--system-certs"]
    install += ["--python", sys.executable, "--with", "authlib==1.9.12"]
    folders = {"UV_TOOL_DIR": _UV_FOLDER / "tools", "UV_TOOL_BIN_DIR": _UV_FOLDER / "bin"}
    subprocess.run([*install, "oidc-provider-mock==0.3.4"], env=os.environ | folders, check=True)
    return _UV_FOLDER / "bin" / "oidc-provider-mock"


if __name__ == "__main__":
    binaries.postgres_folder(None)
    binaries.redis_server()
    with tempfile.TemporaryDirectory() as folder:
        SshServer(Path(folder)).program()
    compose()
    identity_provider()
