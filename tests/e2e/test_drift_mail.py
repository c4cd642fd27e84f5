"""Drift from the files to the mailbox, on a whole instance."""

import pytest

from tests.stack.wait import until
from tests.support.repos import GitRepo

pytestmark = pytest.mark.e2e

RULES = """hot = ["max_turns"]
ignore = ["saved_at"]

[[evidence]]
name = "games end within the cap"
expect = 'metric["avg_turns"] <= config["max_turns"]'
"""


def test_drift_is_mailed_once_and_so_is_its_fix(instance, tmp_path):
    repo, live, log = GitRepo(tmp_path / "repo"), tmp_path / "live.yaml", tmp_path / "log.jsonl"
    config = "max_turns: 70\nhub_token: dummy-one\n"
    fixed = "max_turns: 30\nhub_token: dummy-two\n"
    repo.commit({"train.yaml": config, "tailboard.toml": RULES})
    steps = iter(range(1, 10**6))

    def train(live_config, turns):
        """One step of a trainer that rewrites its config in place. Returns the drift's state."""
        step = next(steps)
        live.write_text(f"{live_config}saved_at: {step}\n")
        with log.open("a") as rows:
            rows.write(f'{{"step": {step}, "avg_turns": {turns}}}\n')
        return instance.api.get("/runs/mailed-drift/drift").json().get("state")

    def mail():
        ours = [each for each in instance.smtp.messages if "mailed-drift" in each["Subject"]]
        return [each for each in ours if "admin@example.test" in each.recipients]

    instance.token("admin")
    train(config, 54.1)
    files = ["--log", log, "--config", live, "--repo", repo.folder, "--repo-config", "train.yaml"]
    instance.cli("watch", "mailed-drift", "--host", "local", *files)
    until(lambda: train(config, 54.1) == "in_sync")

    repo.commit({"train.yaml": fixed}, "Shorten the games")
    [opening] = until(lambda: train(config, 54.1) and mail())

    text = opening.get_body(["plain"]).get_content()
    assert "max_turns: repo 30, host 70 (no restart needed)" in text and "hub_token" in text
    assert "Shorten the games" in text and "impossible with" in text
    assert f"{instance.url}/runs/mailed-drift/drift/" in text
    assert "saved_at" not in text and "dummy" not in opening.as_string()

    until(lambda: train(fixed, 25) == "in_sync" and len(mail()) > 1)
    # A later incident's message shows that everything queued before it has been sent.
    live.unlink()
    until(lambda: "missing" in mail()[-1]["Subject"])

    assert len(mail()) == 3
