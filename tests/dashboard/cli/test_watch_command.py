import pytest
from click.testing import CliRunner

from dashboard.cli.client import runs as command


@pytest.mark.parametrize(
    ("typed", "sent"),
    [
        ("c.yaml", "c.yaml"),
        ("sweep/a/c.yaml", "{here}/sweep/a/c.yaml"),
        ("./sweep/a/c.yaml", "{here}/sweep/a/c.yaml"),
    ],
)
def test_a_path_that_starts_where_a_local_pattern_does_is_sent_in_full(
    monkeypatch, tmp_path, typed, sent
):
    bodies = []

    class Client:
        def post(self, path, body):
            bodies.append(body)
            return {"warnings": [], "runs": [], "waiting": 0}

    monkeypatch.setattr(command, "Client", Client)
    monkeypatch.chdir(tmp_path)

    arguments = ["sweep", "--host", "local", "--log", "sweep/*/m.jsonl", "--config", typed]
    CliRunner().invoke(command.watch, arguments, catch_exceptions=False)

    assert bodies[0]["logs"] == [f"{tmp_path}/sweep/*/m.jsonl"]
    assert bodies[0]["config"] == sent.format(here=tmp_path)


def test_how_a_path_was_understood_is_printed_as_a_note(monkeypatch):
    understood = "/s/a/c.yaml is in one match's folder, so each run uses its own c.yaml."

    class Client:
        def post(self, path, body):
            return {"warnings": [understood], "runs": []}

    monkeypatch.setattr(command, "Client", Client)

    done = CliRunner().invoke(command.watch, ["sweep", "--host", "pod", "--log", "/s/*/m.jsonl"])

    assert done.stderr == f"Note: {understood}\n"
