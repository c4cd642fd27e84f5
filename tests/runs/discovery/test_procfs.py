import os
import pty
import signal

from runs.discovery.families import Destination, group
from runs.discovery.procfs import ProcessTable
from tests.stack.wait import until


def family_of(pid, processes):
    return next((each for each in group(processes) if pid in each.pids), None)


def test_a_trainer_is_read_with_its_loaders_files_and_output(files, launch):
    launch.write("data.txt", "")
    pid = launch("LOADERS=2 API_KEY=abc python train.py 'a b' 7<data.txt 2>&1 | cat | tee out.log")

    family = family_of(pid, ProcessTable().read(files))

    assert (family.leader.pid, len(family.processes)) == (pid, 3)
    assert family.main.arguments == ("python", "train.py", "a b")
    assert (family.main.folder, family.main.uid) == (str(launch.folder), os.geteuid())
    assert family.written_files == [f"{launch.folder}/metrics.jsonl"]
    assert family.stdout == family.stderr == Destination("file", f"{launch.folder}/out.log")
    assert "API_KEY" not in family.main.variables
    assert not family.uses_gpu


def test_output_to_a_terminal_is_told_from_output_that_is_thrown_away(files, launch):
    outer, inner = pty.openpty()
    pid = launch("python train.py", stdout=inner)

    family = family_of(pid, ProcessTable().read(files))

    assert (family.stdout.kind, family.stderr.kind) == ("terminal", "discarded")
    os.close(outer)
    os.close(inner)


def test_later_reads_notice_a_shell_that_became_a_trainer_and_its_end(files, launch):
    table = ProcessTable()
    launch("until [ -e go ]; do sleep 0.05; done; exec python train.py", trainers=0)
    table.read(files)

    pid = launch("touch go")
    until(lambda: family_of(pid, table.read(files)))
    os.kill(pid, signal.SIGKILL)

    # Nothing has collected its exit status, so /proc still lists it.
    until(lambda: pid not in [each.pid for each in table.read(files, fresh=[pid])])
