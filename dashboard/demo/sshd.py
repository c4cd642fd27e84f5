"""A real OpenSSH server on loopback, which lets in the current user with one key."""

import os
import pwd
import re
import shlex
import subprocess
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from dashboard.data_folder import write_private
from dashboard.local import binaries, ports
from dashboard.local.supervisor import Program
from runs.remote import hostkeys

_CONFIG = """\
ListenAddress 127.0.0.1:{port}
HostKey "{folder}/host_key"
AuthorizedKeysFile "{folder}/authorized_keys"
PidFile none
StrictModes no
AuthenticationMethods publickey
PermitRootLogin prohibit-password
PermitUserRC no
MaxStartups 100
"""


class SshServer:
    """The keys and settings of one server. Lines in `extra_config` win over the defaults."""

    def __init__(self, folder: Path, extra_config: str = "") -> None:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        self.folder = folder
        self.extra_config = extra_config
        self.port = ports.free_port()
        self.user = pwd.getpwuid(os.geteuid()).pw_name
        self.key = folder / "client_key"
        self.authorized_keys = folder / "authorized_keys"
        write_private(self.authorized_keys, _make_key(self.key))
        self.make_host_key()

    def make_host_key(self) -> None:
        self.host_key = _make_key(self.folder / "host_key")

    @property
    def line(self) -> str:
        """The command that a provider would print."""
        return f"ssh -p {self.port} -i {shlex.quote(str(self.key))} {self.user}@127.0.0.1"

    @property
    def fingerprint(self) -> str:
        return hostkeys.fingerprint(self.host_key)

    def program(self) -> Program:
        command = [str(binaries.openssh("sshd")), "-e", "-f", str(self.folder / "sshd_config")]
        variables = {"PATH": os.defpath, **self._own_accounts()}
        return Program(
            "sshd",
            [*command, "-D"],
            log=self.folder / "sshd.log",
            is_ready=lambda: ports.answers(self.port),
            prepare=lambda: self._configure(command, variables),
            popen_options={"env": variables},
        )

    def _own_accounts(self) -> dict[str, str]:
        """Root's server needs an account named sshd. Lend it one, and add none to the machine."""
        if os.geteuid() != 0 or any(entry.pw_name == "sshd" for entry in pwd.getpwall()):
            return {}
        accounts = self.folder / "passwd"
        root = pwd.getpwuid(0)
        accounts.write_text(
            f"{root.pw_name}:*:0:0::{root.pw_dir}:/bin/sh\nsshd:*:65534:65534::/:/bin/false\n"
        )
        return {
            "LD_PRELOAD": str(binaries.nss_wrapper()),
            "NSS_WRAPPER_PASSWD": str(accounts),
            "NSS_WRAPPER_GROUP": "/etc/group",
        }

    def _configure(self, command: list[str], variables: dict[str, str]) -> None:
        defaults = _CONFIG.format(port=self.port, folder=self.folder)
        if "subsystem" not in self.extra_config.lower():
            defaults += "Subsystem sftp internal-sftp\n"
        # sshd takes the first value of a setting, and a Match block runs to the end of the file.
        extra, match, block = self.extra_config.partition("Match ")
        config = self.folder / "sshd_config"
        config.write_text(f"{extra}\n{defaults}{match}{block}\n")
        # Newer servers shut out an address after a few refused keys; older ones lack the setting.
        if "persourcepenalties" in _check([*command, "-G"], variables).lower():
            config.write_text(f"PerSourcePenalties no\n{config.read_text()}")
        # Only root's server needs this empty folder, whose place is compiled in.
        complaints = _check([*command, "-t"], variables)
        if missing := re.search(r"separation directory: (\S+)", complaints):
            Path(missing[1]).mkdir(0o755, parents=True, exist_ok=True)


def _check(command: list[str], variables: dict[str, str]) -> str:
    done = subprocess.run(command, capture_output=True, text=True, env=variables)
    return done.stdout + done.stderr


def _make_key(path: Path) -> str:
    """Write a new key pair, and return its public half."""
    key = Ed25519PrivateKey.generate()
    private = key.private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.OpenSSH,
        serialization.NoEncryption(),
    )
    public = key.public_key().public_bytes(
        serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH
    )
    write_private(path, private.decode().strip())
    write_private(path.with_suffix(".pub"), public.decode())
    return public.decode()
