"""What is particular to the shell transport. `test_files.py` has the promises of all."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from importlib import resources

import psutil
import pytest

from dashboard.local.reaper import is_alive
from runs.remote.faults import Cause, ConnectError
from runs.remote.files import FileError, HostError, NoAtomicRename, Read, Span
from runs.remote.shell import files as shell_files
from runs.remote.shell import pool, reading, session
from runs.remote.shell.replies import DamagedReply, Frame, Request, command
from tests.stack.wait import until
from tests.support.shell_hosts import needs_busybox

FUNCTIONS = resources.files("runs.remote.shell").joinpath("functions.sh").read_bytes()


def answer(line):
    return subprocess.run(["sh"], input=FUNCTIONS + line, capture_output=True).stdout


def understood(request, received):
    frame = Frame(request.mark)
    try:
        return request.results(frame) if frame.add(received) else None
    except DamagedReply:
        return None


def reads_of(*paths):
    return [Read(str(path), (Span(0, 4), Span(-2, 2))) for path in paths]


def test_a_reply_is_refused_wherever_it_is_cut_or_changed():
    request = Request([command("seq", 40), b"false"])
    reply = answer(request.line)
    whole = understood(request, reply)
    assert [(each.status, each.pieces[0][-6:]) for each in whole] == [(0, b"39\n40\n"), (1, b"")]

    for at, byte in enumerate(reply.rstrip()):
        assert understood(request, reply[:at]) is None
        assert understood(request, reply[:at] + b"#" + reply[at + 1 :]) is None
        if not chr(byte).isspace():
            assert understood(request, reply[:at] + reply[at + 1 :]) is None


def test_echo_prompts_and_wrapped_lines_do_not_change_a_reply():
    request = Request([command("seq", 40)])
    reply = answer(request.line)
    wrapped = b" \r\n".join(reply[at : at + 7] for at in range(0, len(reply), 7))
    frame = Frame(request.mark)

    shown = b"\x1b[?2004hroot@pod:~# " + request.line + b"\x1b[?2004l\r" + wrapped
    assert any(frame.add(bytes([byte])) for byte in shown)
    assert request.results(frame) == understood(request, reply)


def test_the_reply_to_a_damaged_request_is_refused():
    request = Request([command("echo", 1234)])

    assert understood(request, answer(request.line.replace(b"echo 1234", b"echo 124"))) is None


def test_a_change_that_is_cut_short_or_damaged_is_not_made(tmp_path):
    for name in ("config", "config.tmp"):
        (tmp_path / name).touch()
    line = Request([command("rm", f"{tmp_path}/config.tmp")], is_repeatable=False).line

    for damaged in (line[: line.index(b".tmp")], line.replace(b".tmp", b"")):
        answer(damaged)
    assert len(list(tmp_path.iterdir())) == 2
    answer(line)
    assert [each.name for each in tmp_path.iterdir()] == ["config"]


@pytest.mark.parametrize(
    "kind", ["terminal", pytest.param("busybox-terminal", marks=needs_busybox)]
)
def test_a_terminal_keeps_no_history_file_or_process(shell_hosts, kind):
    server = shell_hosts.server(kind)
    before = set(server.home.iterdir())
    files = shell_hosts.open(kind)
    assert files.run("echo hello").output == "hello\n"
    processes = server.processes()[1:]

    files.close()

    until(lambda: not any(map(is_alive, processes)))
    assert set(server.home.iterdir()) == before


def test_the_stand_ins_terminal_does_keep_what_a_person_types(shell_hosts):
    history = shell_hosts.server("terminal").home / ".bash_history"
    link = shell_hosts.link("terminal")

    link.open_shell(terminal=True).sendall(b"echo typed\n")

    until(lambda: history.exists() and "echo typed" in history.read_text())
    link.close()
    history.unlink()


class Scripted:
    """A link whose terminal runs a script of the test's."""

    name = "pod"

    def __init__(self, shell_hosts, script):
        self._link, self._script = shell_hosts.link("no-sftp"), script
        self.close, self.why_no_shell = self._link.close, self._link.why_no_shell

    def open_shell(self, *, terminal):
        channel = self._link._open_channel()
        channel.get_pty()
        channel.exec_command(self._script)
        return channel


def test_a_line_that_a_slow_start_swallows_is_typed_again(shell_hosts, monkeypatch):
    monkeypatch.setattr(session, "PROMPT_SECONDS", 1)
    script = "printf 'Press Enter to go on: '; read ignored; exec bash --norc -i"

    files = shell_hosts.open("terminal", lambda: Scripted(shell_hosts, script))

    assert files.stat("/").is_dir


def test_nothing_is_typed_into_a_full_screen_program(shell_hosts, tmp_path):
    script = f"printf '\\033[?1049h[0] 0:python*'; head -c 1 >{tmp_path}/typed"

    with pytest.raises(ConnectError) as raised:
        shell_hosts.open("terminal", lambda: Scripted(shell_hosts, script))

    assert raised.value.cause == Cause.BUSY_TERMINAL
    assert not (tmp_path / "typed").exists() or not (tmp_path / "typed").read_bytes()


def test_a_terminal_that_gives_no_shell_is_quoted(shell_hosts):
    with pytest.raises(ConnectError, match=r"container not found.*exposed TCP") as raised:
        shell_hosts.open("terminal", lambda: Scripted(shell_hosts, "echo container not found"))

    assert raised.value.cause == Cause.TERMINAL_ONLY


@needs_busybox
def test_the_programs_that_a_host_lacks_are_named(shell_hosts):
    for name in ("base64", "find"):
        (shell_hosts.containers.paths["docker"] / name).unlink()

    with pytest.raises(ConnectError, match='lacks "base64, find"'):
        shell_hosts.open("docker")


def test_warnings_of_the_hosts_programs_reach_no_file(shell_hosts, tmp_path):
    shell_hosts.containers.start_under("env LD_PRELOAD=/absent.so")
    files = shell_hosts.open("kubectl")

    files.create(f"{tmp_path}/config", b"lr: 1\n", like=files.stat(__file__))

    assert files.read(f"{tmp_path}/config", 99) == b"lr: 1\n"
    assert "absent.so" in files.run("/bin/true").output


def test_a_reply_that_kubectl_cuts_short_is_asked_for_again(shell_hosts, tmp_path):
    data = os.urandom(50_000)
    (tmp_path / "log").write_bytes(data)
    shell_hosts.containers.cut_after(30_000, 60_000)

    assert shell_hosts.open("kubectl").read(str(tmp_path / "log"), 1 << 20) == data
    assert len(shell_hosts.containers.calls) == 3


def test_a_command_whose_reply_is_cut_short_is_not_run_again(shell_hosts, tmp_path):
    shell_hosts.containers.cut_after(2000)

    with pytest.raises(HostError, match="was lost"):
        shell_hosts.open("kubectl").run(f"echo ran >>{tmp_path}/runs; seq 10000")

    assert (tmp_path / "runs").read_text() == "ran\n"


def test_a_command_is_not_lost_to_a_shell_that_was_dropped_while_idle(shell_hosts, monkeypatch):
    monkeypatch.setattr(pool, "TRUSTED_IDLE_SECONDS", 0)
    files = shell_hosts.open("kubectl")
    shell_hosts.containers.drop_shells()

    assert files.run("echo ran").output == "ran\n"


def test_a_lost_shell_is_not_replaced_by_one_on_another_machine(shell_hosts):
    files = shell_hosts.open("kubectl")
    files._shells.machine = "the pod before its restart"
    shell_hosts.containers.drop_shells()

    with pytest.raises(HostError, match="has restarted"):
        files.stat("/")


def test_a_frozen_host_ends_a_call_at_its_deadline(shell_hosts, monkeypatch):
    files, server = shell_hosts.open("terminal"), shell_hosts.server("terminal")
    monkeypatch.setattr(session, "SILENCE_SECONDS", 0.2)
    server.freeze()
    try:
        with pytest.raises(HostError, match="stopped answering"):
            files.stat("/")
        with pytest.raises(HostError):
            files.run("true")
    finally:
        server.thaw()


def waiting_command(folder):
    return f"touch {folder}/started; until [ -e {folder}/go ]; do sleep 0.05; done; echo done"


def test_a_slow_command_holds_up_no_read(shell_hosts, tmp_path):
    files = shell_hosts.open("terminal")
    with ThreadPoolExecutor() as threads:
        running = threads.submit(files.run, waiting_command(tmp_path))
        until((tmp_path / "started").exists)

        files.create(str(tmp_path / "go"), b"")

        assert running.result().output == "done\n"


def test_a_host_that_allows_one_shell_shares_it(shell_hosts, tmp_path):
    links = [shell_hosts.link("kubectl")]

    def connect():
        if links:
            return links.pop()
        (tmp_path / "go").touch()
        raise ConnectError(Cause.NO_ANSWER, "One is enough")

    files = shell_hosts.open("kubectl", connect)
    with ThreadPoolExecutor() as threads:
        running = threads.submit(files.run, waiting_command(tmp_path))
        until((tmp_path / "started").exists)

        assert files.stat("/").is_dir
        assert running.result().output == "done\n"


@pytest.mark.parametrize("kind", ["terminal", pytest.param("docker", marks=needs_busybox)])
def test_what_a_command_leaves_running_outlives_the_connection(shell_hosts, kind):
    files = shell_hosts.open(kind)
    # It holds the command's output open, so the call lasts until its time is up.
    result = files.run("sleep 600 & echo $!; exit 7", timeout_seconds=1)
    left = psutil.Process(int(result.output))
    files.close()

    try:
        assert result.status == 7
        assert (left.terminal(), left.status()) == (None, "sleeping")
        assert not {"LC_ALL", "QUOTING_STYLE"} & left.environ().keys()
    finally:
        left.kill()


def test_a_command_that_overruns_is_ended_and_keeps_its_output(shell_hosts):
    result = shell_hosts.open("no-sftp").run("echo $$; sleep 600", timeout_seconds=1)

    pid, remark = result.output.split(maxsplit=1)
    assert (result.status, remark) == (124, "The command timed out after 1 s.")
    assert not psutil.pid_exists(int(pid))


def test_a_commands_output_is_cut_at_the_limit_and_its_status_kept(shell_hosts):
    result = shell_hosts.open("no-sftp").run("seq 400000; exit 3")

    assert (result.status, len(result.output)) == (3, 1 << 20)


@pytest.fixture
def counted(shell_hosts, monkeypatch, tmp_path):
    """Files whose reads settle at once, and a function that gives the programs run since."""
    monkeypatch.setattr(reading, "SETTLED_SECONDS", 0)
    log = tmp_path / "programs"
    for name in ("dd", "stat"):
        program = shell_hosts.containers.folder / "bash" / name
        program.write_text(f'#!/bin/sh\necho {name} >>{log}\nPATH={os.defpath} exec {name} "$@"\n')
        program.chmod(0o755)

    def programs():
        found = log.read_text().split()
        log.write_text("")
        return found

    return shell_hosts.open("kubectl"), programs


def test_a_poll_reads_only_the_files_that_have_changed(counted, tmp_path):
    files, programs = counted
    paths = [tmp_path / f"{number}.log" for number in range(5)]
    for path in paths:
        path.write_text("row 1")
    for _ in range(2):
        files.read_many(reads_of(*paths))
    programs()
    paths[3].write_text("row 22")

    results = files.read_many(reads_of(*paths))

    assert [each.parts[1] for each in results] == [b" 1", b" 1", b" 1", b"22", b" 1"]
    assert sorted(programs()) == ["dd", "dd", "stat", "stat", "stat"]


def test_an_edit_that_keeps_the_size_and_the_time_is_seen(counted, tmp_path):
    files, _ = counted
    config, other = tmp_path / "config", tmp_path / "other"
    config.write_text("lr: 1")
    before = config.stat()
    for _ in range(2):
        files.read_many(reads_of(config))
    # The wait for a file to settle is what ensures this outside tests.
    until(lambda: other.touch() or int(other.stat().st_ctime) > int(before.st_ctime))

    config.write_text("lr: 2")
    os.utime(config, ns=(before.st_atime_ns, before.st_mtime_ns))

    assert files.read_many(reads_of(config))[0].parts[1] == b" 2"


def test_edits_within_one_second_are_each_seen(shell_hosts, tmp_path):
    files, config = shell_hosts.open("no-sftp"), tmp_path / "config"

    for value in b"11223344":
        config.write_bytes(b"lr: %c" % value)
        assert files.read_many(reads_of(config))[0].parts[1] == b" %c" % value


def test_files_that_change_under_the_same_status_are_always_read(counted, tmp_path):
    files, programs = counted
    (tmp_path / "holed").write_bytes(b"\0\0\0\0 1")
    reads = [Read(path, (Span(0, 9),)) for path in ("/proc/uptime", f"{tmp_path}/holed")]
    programs()

    for _ in range(3):
        files.read_many(reads)

    assert programs().count("dd") == 6


def test_a_listing_that_outgrows_its_first_reply_is_whole(shell_hosts, tmp_path, monkeypatch):
    monkeypatch.setattr(shell_files, "_FIRST_LISTING_BYTES", 50)
    folder, names = tmp_path / "listed", sorted(str(number) for number in range(450))
    folder.mkdir()
    for name in names:
        (folder / name).touch()

    assert [each.name for each in shell_hosts.open("no-sftp").entries(str(folder))] == names


def test_a_file_is_never_moved_to_another_folder_or_into_one(shell_hosts, tmp_path):
    files = shell_hosts.open("no-sftp")
    (tmp_path / "folder").mkdir()
    (tmp_path / "new").touch()

    with pytest.raises(NoAtomicRename):
        files.replace(f"{tmp_path}/new", f"{tmp_path}/folder/config")
    with pytest.raises(FileError, match="is a folder"):
        files.replace(f"{tmp_path}/new", f"{tmp_path}/folder")

    assert list((tmp_path / "folder").iterdir()) == []


@pytest.mark.parametrize("kind", ["kubectl", pytest.param("docker", marks=needs_busybox)])
@pytest.mark.parametrize(("option", "cause"), [("size=64k", "disk is full"), ("ro", "read-only")])
def test_a_full_or_read_only_disk_is_named(shell_hosts, tmp_path, kind, option, cause):
    disk = tmp_path / "disk"
    disk.mkdir()
    mount = f"mount -t tmpfs -o {option} tmpfs {disk}"
    if subprocess.run(f"unshare -rm {mount}", shell=True, capture_output=True).returncode:
        pytest.skip("This system allows no private mounts.")
    shell_hosts.containers.start_under(f"unshare -rm sh -c '{mount}; exec \"$@\"' sh")
    files = shell_hosts.open(kind)

    with pytest.raises(FileError, match=cause):
        files.create(str(disk / "new"), bytes(100_000))

    assert files.entries(str(disk)) == []


@pytest.mark.parametrize("kind", ["kubectl", pytest.param("docker", marks=needs_busybox)])
def test_modes_that_shut_the_account_out_are_named(shell_hosts, tmp_path, kind):
    if os.getuid() == 0:
        bound = "setpriv --inh-caps=-all --bounding-set=-dac_override,-dac_read_search"
        shell_hosts.containers.start_under(bound)
    files, folder = shell_hosts.open(kind), tmp_path / "shut"
    folder.mkdir(0)
    (tmp_path / "log").touch(0)

    with pytest.raises(FileError, match="may not read"):
        files.read(f"{tmp_path}/log", 9)
    with pytest.raises(FileError, match="may not list"):
        files.entries(str(folder))
    with pytest.raises(FileError, match="may not write"):
        files.create(f"{folder}/new", b"")
    folder.chmod(0o700)
