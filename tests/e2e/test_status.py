import json

import pytest

from tests.support.repos import GitRepo

pytestmark = pytest.mark.e2e


def test_status_gates_a_script_that_does_not_pause(instance, tmp_path):
    repo = GitRepo(tmp_path / "repo")
    repo.commit({"train.yaml": "max_turns: 70\n"})
    (tmp_path / "live.yaml").write_text("max_turns: 70\n")
    files = "--log log.jsonl --config live.yaml --repo repo --repo-config train.yaml"

    watched = instance.cli("watch", "gated", "--host", "local", *files.split(), cwd=tmp_path)
    in_sync = instance.cli("status", "gated", check=False)
    repo.commit({"train.yaml": "max_turns: 30\n"})
    drifted = instance.cli("status", "gated", "--json", check=False)
    absent = instance.cli("status", "no-such-run", check=False)

    assert watched.stdout == f"{instance.url}/runs/gated/\n"
    assert "log.jsonl does not exist yet" in watched.stderr
    assert [in_sync.returncode, drifted.returncode, absent.returncode] == [0, 1, 2]
    assert json.loads(drifted.stdout)["drift"]["changes"][0]["repo"] == "30"
    assert absent.stderr == "Error: There is no run named 'no-such-run'.\n"
