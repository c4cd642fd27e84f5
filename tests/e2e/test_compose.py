"""docker-compose.yml, as far as it can be tried without a Docker engine."""

import json
import os
import re
import subprocess
import sys

import pytest
import yaml

from dashboard.local.supervisor import Program, stop_together
from runs.errors import TailboardError
from tests.conftest import CHECKOUT
from tests.stack import external, programs
from tests.stack.instance import TAILBOARD
from tests.stack.wait import until

pytestmark = pytest.mark.e2e

SERVICES = yaml.safe_load((CHECKOUT / "docker-compose.yml").read_text())["services"]
OURS = {name: service for name, service in SERVICES.items() if "build" in service}
SECRETS = ["POSTGRES_PASSWORD", "REDIS_PASSWORD", "TAILBOARD_SECRET_KEY"]


@pytest.fixture
def compose():
    try:
        return programs.compose()
    except TailboardError as error:
        return (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))


def test_compose_accepts_the_file_only_with_every_secret(compose):
    def config(names):
        command = [compose, "--env-file", os.devnull, "config", "--quiet"]
        given = dict.fromkeys(names, "value")
        return subprocess.run(command, cwd=CHECKOUT, env=given, capture_output=True, text=True)

    assert config(SECRETS).returncode == 0
    for missing in SECRETS:
        assert missing in config(set(SECRETS) - {missing}).stderr


def test_a_private_authority_reaches_every_container(compose, tmp_path):
    def services(**variables):
        command = [compose, "--env-file", os.devnull, "config", "--format", "json"]
        given = dict.fromkeys(SECRETS, "value") | variables
        done = subprocess.run(command, cwd=CHECKOUT, env=given, capture_output=True, check=True)
        return [json.loads(done.stdout)["services"][name] for name in OURS]

    for service in services(SSL_CERT_FILE=str(tmp_path / "ca.pem")):
        mounted = {volume["target"]: volume["source"] for volume in service["volumes"]}
        assert mounted[service["environment"]["SSL_CERT_FILE"]] == str(tmp_path / "ca.pem")
    assert not any(service["environment"].get("SSL_CERT_FILE") for service in services())


def test_its_services_follow_a_run_on_external_servers(servers, children, make_instance, tmp_path):
    redis, redis_url = external.new_redis(children, tmp_path / "redis")
    settings = {
        "TAILBOARD_DATABASE_URL": external.new_database(),
        "TAILBOARD_REDIS_URL": redis_url,
        "TAILBOARD_SECRET_KEY": "the team's key",
    }
    assert all(settings.keys() <= service["environment"].keys() for service in OURS.values())
    team = make_instance(start=False, env=settings)

    def here(command):
        """The container's command, with this machine's programs, address and port."""
        local = {"tailboard": str(TAILBOARD), "python": sys.executable, "0.0.0.0": "127.0.0.1"}
        return [local.get(word, word.replace("8765", str(team.port))) for word in command]

    def is_healthy(name):
        check = here(OURS[name]["healthcheck"]["test"][1:])
        quiet = {"capture_output": True, "env": team.env | {"no_proxy": "127.0.0.1"}}
        return subprocess.run(check, **quiet).returncode == 0

    subprocess.run(here(OURS["migrate"]["command"]), env=team.env, check=True)
    running = {
        name: children.start(
            Program(
                name, here(service["command"]), tmp_path / name, popen_options={"env": team.env}
            )
        )
        for name, service in OURS.items()
        if name != "migrate"
    }
    try:
        until(team.is_healthy, 240)
        assert all(map(is_healthy, running))
        assert re.search(rf"{team.url}/sign-in/\w+", (tmp_path / "web").read_text())

        (tmp_path / "log.jsonl").write_text(json.dumps({"step": 1, "loss": 0.5}) + "\n")
        team.cli("watch", "run", "--host", "local", "--log", tmp_path / "log.jsonl")
        until(lambda: team.api.get("/runs/run").json()["rows"] == 1)

        running["follow"].stop()
        assert running["follow"].process.returncode == 0
        assert not is_healthy("follow")
        assert not is_healthy("web")
    finally:
        stop_together([*running.values(), redis])
