import json
import subprocess
import sys

import pytest

RUN = "import sys; sys.modules['django'] = None; from dashboard.cli.main import main; main()"


@pytest.fixture
def tailboard(tmp_path):
    """Runs the command on these files, in a process where Django cannot be imported."""

    def run(line, files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(text.encode())
        command = [sys.executable, "-c", RUN, *line.split()]
        return subprocess.run(command, cwd=tmp_path, capture_output=True)

    return run


FILES = {
    "base.yaml": "max_turns: 10\nlr: 1e-4\n",
    "repo.yaml": "max_turns: 30\n",
    "live.yaml": "# é\r\nmax_turns: 70  # cap\r\nlr: 1e-4",
    "rules.toml": 'hot = ["max_turns"]',
}


def test_diff_prints_json_and_exits_1_on_drift(tailboard):
    done = tailboard("diff repo.yaml live.yaml --base base.yaml --rules rules.toml --json", FILES)

    change = {"key": "max_turns", "kind": "changed", "repo": "30", "live": "70", "reload": "hot"}
    assert done.returncode == 1
    assert json.loads(done.stdout) == {
        **{"state": "drifted", "notes": [], "changes": [change]},
        **{"compared": 2, "skipped": 0},
    }


def test_diff_prints_a_table_for_people(tailboard):
    lines = tailboard("diff repo.yaml live.yaml", FILES).stdout.decode().splitlines()

    assert lines[0] == "Drifted in 2 keys: 2 compared, 0 skipped."
    assert lines[-1].split(maxsplit=3) == ["lr", "(absent)", "1e-4", "may need a restart"]


def test_diff_composes_the_repo_side_of_a_hydra_dump(tailboard):
    files = {
        "conf/config.yaml": "defaults: [{model: small}]\nseed: 1",
        "conf/model/large.yaml": "width: 512",
        "out/.hydra/config.yaml": "model: {width: 512}\nseed: 7",
        "out/.hydra/overrides.yaml": "- model=large\n- seed=7\n",
    }

    done = tailboard("diff conf/config.yaml out/.hydra/config.yaml", files)

    assert (done.returncode, done.stdout) == (0, b"In sync: 2 compared, 0 skipped.\n")


def test_plan_prints_the_exact_bytes_and_writes_nothing(tailboard, tmp_path):
    done = tailboard("plan repo.yaml live.yaml", FILES)

    assert (done.returncode, done.stdout) == (0, FILES["live.yaml"].replace("70", "30").encode())
    assert (tmp_path / "live.yaml").read_bytes() == FILES["live.yaml"].encode()


@pytest.mark.parametrize(
    ("line", "files", "cause"),
    [
        ("diff repo.yaml absent.yaml", {}, "absent.yaml cannot be read: No such file"),
        ("diff repo.yaml live.yaml --json", {"live.yaml": ""}, "live.yaml is invalid: it is empty"),
        ("diff repo.yaml live.yaml --rules rules.toml", {"rules.toml": "hots = []"}, "mean hot?"),
        ("plan repo.yaml live.yaml", {"live.yaml": "game: {max_turns: 30}"}, "--whole-file"),
    ],
)
def test_a_failure_exits_2_with_its_cause(tailboard, line, files, cause):
    done = tailboard(line, FILES | files)

    assert (done.returncode, done.stdout) == (2, b"")
    assert cause in done.stderr.decode() and len(done.stderr.splitlines()) == 1
