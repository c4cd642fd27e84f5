import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from click.testing import CliRunner

from dashboard.cli.offline import pipes
from dashboard.cli.offline.configs import diff, plan
from dashboard.cli.offline.inspect import inspect
from dashboard.cli.server.backup import restore
from runs.errors import TailboardError


@pytest.fixture
def pipe(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "repo.yaml").write_text("lr: 1\n")
    os.mkfifo("pipe.yaml")
    return tmp_path / "pipe.yaml"


def run(command, line):
    return CliRunner().invoke(command, line.split(), catch_exceptions=False)


@pytest.mark.timeout(60)
@pytest.mark.parametrize(
    ("command", "line"),
    [
        (inspect, "pipe.yaml"),
        (diff, "repo.yaml pipe.yaml"),
        (diff, "repo.yaml repo.yaml --rules pipe.yaml"),
        (plan, "pipe.yaml repo.yaml"),
        (restore, "pipe.yaml"),
    ],
)
def test_a_pipe_that_nothing_writes_to_is_refused(pipe, monkeypatch, command, line):
    monkeypatch.setattr(pipes, "WRITER_WAIT_SECONDS", 0)

    with pytest.raises(TailboardError, match=r"pipe\.yaml is a pipe"):
        run(command, line)


def test_a_named_pipe_with_a_writer_is_read(pipe):
    with ThreadPoolExecutor() as thread:
        thread.submit(pipe.write_text, "lr: 2\n")

        assert run(plan, "pipe.yaml repo.yaml").stdout == "lr: 2\n"


def test_a_writer_that_has_said_nothing_yet_is_waited_for(monkeypatch):
    monkeypatch.setattr(pipes, "WRITER_WAIT_SECONDS", 0)
    reader, writer = os.pipe()
    chunks = pipes.read_chunks(f"/dev/fd/{reader}")

    first = next(chunks)
    os.write(writer, b"late")
    os.close(writer)

    assert first + b"".join(chunks) == b"late"
    os.close(reader)
