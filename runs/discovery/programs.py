"""What a process is, going by its name and its command line."""

import posixpath
import re
from collections.abc import Sequence
from enum import Enum, auto


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


SHELLS = _names("sh bash dash ash zsh fish csh tcsh ksh")
# They pass on what they read, so a trainer's output is followed through them.
FILTERS = _names("tee cat grep egrep sed awk gawk mawk tr cut ts stdbuf unbuffer pv script")
_NEVER_TRAIN = SHELLS | _names(
    """
    vi vim vim.basic vim.tiny nvim nano emacs micro hx less more most tail head watch top htop btop
    nvtop nvidia-smi sleep ps man sshd sshd-session sshd-auth ssh ssh-agent scp sftp-server rsync
    rclone git screen SCREEN mosh-server su sudo login agetty cron crond init systemd (sd-pam) tini
    docker-init dumb-init runsv dbus-daemon gpg-agent dockerd containerd docker nginx postgres
    postmaster redis-server valkey-server chrome chromium firefox Xorg Xvfb gnome-shell cp mv tar
    gzip zstd curl wget flock xargs make timeout time nohup setsid slurmstepd slurmd salloc squeue
    base64 dd find md5sum stat
    """
)
_NOT_TRAINERS = _names(
    """
    tailboard tensorboard jupyter jupyterlab jupyter_server jupyterhub notebook code code-server
    node cursor mlflow aim wandb gpustat nvitop glances pip pip3 http.server supervisord gunicorn
    uvicorn celery pytest py.test mypy ruff pylsp pyright aws gsutil gcloud huggingface-cli hf
    """
)
_LAUNCHERS = _names(
    """
    torchrun torch.distributed.run torch.distributed.launch accelerate accelerate-launch
    accelerate.commands.launch deepspeed deepspeed.launcher.launch deepspeed.launcher.runner
    mpirun mpiexec mpiexec.hydra hydra_pmi_proxy orted orterun prterun prted horovodrun srun
    """
)
_WRAPPERS = _names("uv uvx conda mamba micromamba poetry pipenv pdm hatch pixi rye dvc parallel")
_HELPERS = re.compile(
    r"from multiprocessing\.|joblib\.externals\.loky|wandb-(core|service|xpu)|-m wandb service"
    r"|wandb/(vendor/)?bin/|_inductor/compile_worker|torch_shm_manager|^ray::"
    r"|/ray/(core|dashboard|_private|autoscaler)/"
)
# Tailboard's own services, where it runs on the host.
_OWN = re.compile(r"(^|/)dashboard[./]local[./]")
_INTERPRETER = re.compile(r"(python|pypy)[\d.]*[dmt]?|julia|Rscript", re.IGNORECASE)
_OPTIONS_WITH_VALUE = ("-W", "-X", "--check-hash-based-pycs")


class Role(Enum):
    # It may be a trainer.
    PROGRAM = auto()
    # It starts the ranks of one trainer.
    LAUNCHER = auto()
    # It prepares an environment and waits, as `uv run` does.
    WRAPPER = auto()
    # A library started it for a trainer.
    HELPER = auto()
    OTHER = auto()


def never_trains(name: str) -> bool:
    """Whether a process with this kernel name is of no further interest."""
    return name in _NEVER_TRAIN or name.startswith("tmux")


def role(name: str, arguments: Sequence[str]) -> Role:
    if not arguments or never_trains(name) or name in FILTERS:
        return Role.OTHER
    if name == "pt_data_worker" or _HELPERS.search(" ".join(arguments[:5])):
        return Role.HELPER
    # A shell script that is started by its own name has that name, and not the shell's.
    if posixpath.basename(arguments[0]).lstrip("-") in SHELLS:
        return Role.OTHER
    program = posixpath.basename(script := invocation(arguments)[0])
    if program in _LAUNCHERS:
        return Role.LAUNCHER
    if program in _WRAPPERS:
        return Role.WRAPPER
    is_other = program in _NOT_TRAINERS or program.startswith("jupyter-") or _OWN.search(script)
    return Role.OTHER if is_other else Role.PROGRAM


def is_interpreter(arguments: Sequence[str]) -> bool:
    return bool(arguments and _INTERPRETER.fullmatch(posixpath.basename(arguments[0])))


def invocation(arguments: Sequence[str]) -> tuple[str, ...]:
    """The script, module or program, and then its own arguments."""
    if not is_interpreter(arguments):
        return tuple(arguments)
    at = 1
    while at < len(arguments) and (word := arguments[at]).startswith("-") and word != "-":
        if word in _OPTIONS_WITH_VALUE:
            at += 1
        elif short := re.fullmatch(r"-[bBdEiIOPqsSuv]*([mc])(.*)", word, re.DOTALL):
            rest = [*filter(None, [short[2]]), *arguments[at + 1 :]]
            return (*(["-c"] if short[1] == "c" else []), *rest) or tuple(arguments)
        at += 1
    return tuple(arguments[at:] or arguments)
