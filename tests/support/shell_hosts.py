"""Hosts that have no SFTP: real SSH servers, and stand-ins for `kubectl` and `docker`."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack, closing, suppress
from functools import cache

import psutil
import pytest

from runs.remote import containers, line, route
from runs.remote.container_link import ContainerLink
from runs.remote.hostkeys import Pins
from runs.remote.paramiko_link import ParamikoLink
from runs.remote.shell.files import ShellFiles
from runs.remote.signin import Credentials
from runs.remote.system_link import SystemLink
from tests.stack.sshd import Sshd
from tests.support.ssh_home import needs_ssh

needs_busybox = pytest.mark.skipif(
    not (shutil.which("busybox") or os.environ.get("CI")), reason="BusyBox is not installed."
)
SHELL_KINDS = [
    "no-sftp",
    "terminal",
    pytest.param("system-terminal", marks=needs_ssh),
    pytest.param("busybox-terminal", marks=needs_busybox),
    "kubectl",
    pytest.param("docker", marks=needs_busybox),
]

# Like RunPod's proxy, it demands a terminal, ignores the command, and opens an interactive shell.
_PROXY = """\
[ -t 0 ] || {{ echo "Error: Your SSH client doesn't support PTY"; exit 1; }}
printf -- '-- RUNPOD.IO --\\nEnjoy your Pod #abc123 ^_^\\n\\n'
stty cols 40
cd
exec {shell}
"""
_BASHRC = r"""
PS1='\[\e]0;\u@\h\a\]\[\e[01;32m\]root@abc123\[\e[00m\]:\w# '
PROMPT_COMMAND='history -a'
alias stat='echo aliased' rm='rm -i'
"""
# The real programs' arguments, with the container's shell run here. See `Containers`.
_CLIENT = """\
#!/bin/sh
echo "${{0##*/}} $*" >>{folder}/calls
case " $* " in
  *" config view "*) exec cat {folder}/config.json ;;
  *" context show "*) echo default; exit ;;
  *" get pods "*) echo 'Warning: an old client' >&2; exec cat {folder}/pods.json ;;
esac
for word; do [ -d "{folder}/running/$word" ] && name=$word; done
[ -n "$name" ] || {{ echo 'Error from server (NotFound): not found' >&2; exit 1; }}
echo 'Defaulted container "trainer" out of: trainer, sidecar' >&2
echo $$ >>{folder}/running/$name/pids
cut=$(head -n 1 {folder}/cuts)
sed -i 1d {folder}/cuts
set -- env PATH={path} sh
. {folder}/wrapper.sh
set -- env -i HOME={folder}/running/$name PATH="$PATH" "$@"
[ -n "$cut" ] || exec "$@"
exec {python} {folder}/cut.py $cut "$@"
"""
# `kubectl exec` can end its output early and still exit 0.
_CUT = """\
import os, subprocess, sys
left = int(sys.argv[1])
shell = subprocess.Popen(sys.argv[2:], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
while left > 0 and (data := shell.stdout.read1(left)):
    left -= sys.stdout.buffer.write(data)
    sys.stdout.flush()
shell.kill()
"""


def busybox_folder(folder):
    """For a PATH that has BusyBox's applets and nothing else."""
    folder.mkdir()
    subprocess.run([shutil.which("busybox"), "--install", "-s", folder], check=True)
    return folder


def start_server(children, folder, kind, path=os.defpath):
    """A server of the kind `no-sftp`, `terminal` or `busybox-terminal`, with its own `home`."""
    home = folder / "home"
    home.mkdir(parents=True)
    config = f"SetEnv HOME={home} PATH={path}\nSubsystem other /bin/true\n"
    if kind != "no-sftp":
        (home / "interactive.sh").write_text(_BASHRC)
        shell = f"env TERM=xterm bash --rcfile {home}/interactive.sh -i"
        if kind == "busybox-terminal":
            shell = f"env -i TERM=xterm HOME={home} PATH={busybox_folder(folder / 'bin')} sh -i"
        (folder / "proxy.sh").write_text(_PROXY.format(shell=shell))
        config += f"ForceCommand exec sh {folder}/proxy.sh\n"
    server = Sshd(children, folder, config)
    server.home = home
    return server


class Containers:
    """Puts a `kubectl`, whose `sh` is bash, and a `docker`, whose `sh` is BusyBox's, in `bin`."""

    def __init__(self, folder):
        self.folder, self.bin = folder, folder / "bin"
        for name in ("bin", "bash", "running"):
            (folder / name).mkdir(parents=True)
        (folder / "bash" / "sh").symlink_to(shutil.which("bash"))
        (folder / "cut.py").write_text(_CUT)
        self.paths = {"kubectl": f"{folder}/bash:{os.defpath}", "docker": folder / "busybox"}
        if shutil.which("busybox"):
            busybox_folder(self.paths["docker"])
        for program, path in self.paths.items():
            text = _CLIENT.format(folder=folder, path=path, python=sys.executable)
            (self.bin / program).write_text(text)
            (self.bin / program).chmod(0o755)
        self.use_context("lab", "research")
        self.cut_after()
        self.start_under("")
        self.run_pods("trainer")

    def use_context(self, name, namespace):
        contexts = [{"name": name, "context": {"namespace": namespace}}]
        (self.folder / "config.json").write_text(json.dumps({"contexts": contexts}, indent=4))

    def run_pods(self, *names, ending=()):
        """These are all that run from now on, and all have every label."""
        running = self.folder / "running"
        for gone in {each.name for each in running.iterdir()} - set(names):
            self.drop_shells(gone)
            shutil.rmtree(running / gone)
        for name in names:
            (running / name).mkdir(exist_ok=True)
        pods = [{"metadata": {"name": name}} for name in names]
        pods += [{"metadata": {"name": name, "deletionTimestamp": "now"}} for name in ending]
        (self.folder / "pods.json").write_text(json.dumps({"items": pods}, indent=4))

    def drop_shells(self, name="trainer"):
        pids = self.folder / "running" / name / "pids"
        for pid in pids.read_text().split() if pids.exists() else ():
            with suppress(psutil.Error):
                if (shell := psutil.Process(int(pid))).environ().get("HOME") == str(pids.parent):
                    shell.kill()

    def start_under(self, wrapper):
        (self.folder / "wrapper.sh").write_text(f'set -- {wrapper} "$@"\n')

    def cut_after(self, *counts):
        """Each of the next shells ends, with status 0, once it has printed that many bytes."""
        (self.folder / "cuts").write_text("".join(f"{count}\n" for count in counts))

    @property
    def calls(self):
        return (self.folder / "calls").read_text().splitlines()


class ShellHosts:
    def __init__(self, server, stand_ins, opened):
        self.server, self.containers, self._opened = server, stand_ins, opened

    def link(self, kind):
        if kind in ("kubectl", "docker"):
            return ContainerLink(containers.parse(f"{kind} exec trainer"))
        server = self.server(kind.removeprefix("system-"))
        parsed = line.parse(server.line)
        hops = route.resolve(parsed)
        is_system = kind.startswith("system-")
        link = SystemLink(parsed, hops[-1]) if is_system else ParamikoLink(hops, Credentials())
        link.connect(Pins(server.host_key))
        return link

    def open(self, kind, connect=None):
        files = ShellFiles(connect or (lambda: self.link(kind)), terminal="terminal" in kind)
        return self._opened.enter_context(closing(files))


@pytest.fixture(scope="module")
def shell_servers(children, tmp_path_factory):
    """Gives the server of a kind, which the module's tests share."""
    with ExitStack() as started:

        @cache
        def server(kind):
            made = start_server(children, tmp_path_factory.mktemp("sshd"), kind)
            started.callback(made.stop)
            return made

        yield server


@pytest.fixture
def shell_hosts(shell_servers, home, tmp_path_factory, monkeypatch):
    stand_ins = Containers(tmp_path_factory.mktemp("containers"))
    monkeypatch.setenv("PATH", f"{stand_ins.bin}:{os.environ['PATH']}")
    with ExitStack() as opened:
        yield ShellHosts(shell_servers, stand_ins, opened)
