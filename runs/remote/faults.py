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
    BUSY_TERMINAL = "busy_terminal"
    NO_TOOLS = "no_tools"
    NO_CLIENT = "no_client"
    NO_CONTAINER = "no_container"
    NO_POD = "no_pod"
    SEVERAL_PODS = "several_pods"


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
    Cause.NO_SFTP: "add `Subsystem sftp internal-sftp` to the host's sshd_config",
    Cause.TERMINAL_ONLY: (
        'check that the host is running, or on RunPod use the "SSH over exposed TCP" line from the '
        "pod's Connect menu"
    ),
    Cause.NOISY_SHELL: (
        "put `case $- in *i*) ;; *) return ;; esac` on the first line of ~/.bashrc on the host"
    ),
    Cause.BUSY_TERMINAL: (
        "Tailboard types nothing into it, so keep the shell's start-up files from opening it"
    ),
    Cause.NO_TOOLS: (
        "it needs Linux with /proc, and either BusyBox or coreutils, findutils and util-linux"
    ),
    Cause.NO_CLIENT: "install it, and put it on the PATH of the account that runs Tailboard",
    Cause.NO_CONTAINER: (
        "check that it is running and has `sh`, and that the account that runs Tailboard may use it"
    ),
    Cause.NO_POD: "check the label and the namespace, or wait until the pod has started",
    Cause.SEVERAL_PODS: "use a label that only one pod has, or name the pod",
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


def said(text: str) -> str:
    """For the end of a problem: what the host printed, if anything."""
    return f" (it said {quoted(text)})" if text.strip() else ""
