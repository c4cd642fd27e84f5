"""The ways in which connecting fails, each with its remedy."""

from enum import StrEnum

from runs.remote.files import HostError
from runs.secrets import mask_secrets


class Cause(StrEnum):
    SSH_CONFIG = "ssh_config"
    DNS = "dns"
    CLOSED_PORT = "closed_port"
    NO_ANSWER = "no_answer"
    NOT_SSH = "not_ssh"
    NEW_KEY = "new_key"
    REFUSED_KEY = "refused_key"
    LOCKED_KEY = "locked_key"
    DECLINED_KEY = "declined_key"
    SECOND_FACTOR = "second_factor"
    NO_SFTP = "no_sftp"
    TERMINAL_ONLY = "terminal_only"
    NOISY_SHELL = "noisy_shell"


REMEDIES = {
    Cause.SSH_CONFIG: "correct the ssh line, or the SSH config of the account that runs Tailboard",
    Cause.DNS: "check its spelling, and your VPN if the host needs one",
    Cause.CLOSED_PORT: "check that the host is running, and paste its new ssh line if it restarted",
    Cause.NO_ANSWER: "check that the host is running, and that no firewall or VPN is in the way",
    Cause.NOT_SSH: "check the port, and wait if the host is still starting",
    Cause.NEW_KEY: "if the host was rebuilt, add it again under its name and confirm the new key",
    Cause.REFUSED_KEY: (
        "check the user name, then name the right key with -i, or add Tailboard's public key "
        "(`tailboard host key`) to ~/.ssh/authorized_keys on the host"
    ),
    Cause.LOCKED_KEY: "load it with `ssh-add`, or add the host with the key's passphrase",
    Cause.DECLINED_KEY: "confirm when the agent asks, or load the key with a plain `ssh-add`",
    Cause.SECOND_FACTOR: (
        "sign in once with `ssh` and ControlMaster, and add the host again while that connection "
        "is open"
    ),
    Cause.NO_SFTP: (
        "add `Subsystem sftp internal-sftp` to the host's sshd_config (on RunPod, use SSH over "
        "exposed TCP)"
    ),
    Cause.TERMINAL_ONLY: 'use the "SSH over exposed TCP" line from the pod\'s Connect menu',
    Cause.NOISY_SHELL: (
        "put `case $- in *i*) ;; *) return ;; esac` on the first line of ~/.bashrc on the host"
    ),
}


class ConnectError(HostError):
    def __init__(self, cause: Cause, problem: str) -> None:
        super().__init__(cause, problem)
        self.cause = cause
        self.problem = problem

    def __str__(self) -> str:
        return f"{self.problem}: {REMEDIES[self.cause]}."


def quoted(text: str) -> str:
    """Text from a host, shortened, masked and made safe for a message or a terminal."""
    printable = "".join(char if char.isprintable() else " " for char in mask_secrets(text[:1000]))
    return f'"{" ".join(printable.split())[:200]}"'
