import re

import pytest

from runs.accounts import tokens
from runs.models import Run
from tests.support.factories import make_user

pytestmark = pytest.mark.usefixtures("db")


def test_the_form_on_a_hosts_page_watches_its_trainer(client, launch):
    client.force_login(make_user("admin"))
    pid = launch("python train.py --note '<b>bold</b>'")

    page = client.get("/hosts/local/trainers/").text
    (card,) = (each for each in page.split("<article") if f"Process {pid}," in each)
    fields = dict(re.findall(r'name="(\w+)" value="([^"]*)"', card))
    reply = client.post("/hosts/local/trainers/watch/", fields)

    assert "&lt;b&gt;bold" in card
    assert reply.url == "/runs/project/"
    assert Run.objects.get().logs.get().path == f"{launch.folder}/metrics.jsonl"
    assert 'Watched as <a href="/runs/project/">' in client.get("/hosts/local/trainers/").text


def test_the_api_lists_a_trainer_and_watches_it_by_pid(client, launch):
    headers = {"Authorization": f"Bearer {tokens.create(make_user('admin'), 'test')}"}
    pid = launch("python train.py")

    body = {"name": "mine", "host": "local", "pid": pid}
    made = client.post("/api/v1/runs", body, content_type="application/json", headers=headers)
    trainers = client.get("/api/v1/hosts/local/scan", headers=headers).json()["trainers"]

    assert made.status_code == 201
    (trainer,) = (each for each in trainers if each["pid"] == pid)
    assert trainer.items() >= {"command": "python train.py", "run": "mine", "output": None}.items()
    assert (trainer["config"], trainer["commit"]) == (None, None)


def test_a_viewer_does_not_scan(client):
    viewer = make_user("viewer")
    client.force_login(viewer)
    headers = {"Authorization": f"Bearer {tokens.create(viewer, 'test')}"}

    assert "Trainers" not in client.get("/hosts/local/").text
    assert client.get("/hosts/local/trainers/").status_code == 403
    assert client.get("/api/v1/hosts/local/scan", headers=headers).status_code == 403
