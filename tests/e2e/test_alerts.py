import asyncio
import re

import httpx
import pytest

from tests.stack.wait import until

pytestmark = pytest.mark.e2e


def test_commands_print_their_link_or_token_alone(instance):
    added = instance.cli("user", "add", "scripted", "--role", "viewer", "--email", "s@example.test")
    token = instance.cli("token", "scripted").stdout

    assert re.fullmatch(rf"{instance.url}/sign-in/\w+/\n", added.stdout)
    assert re.fullmatch(r"tb_\w+\n", token)
    with httpx.Client(base_url=instance.url, trust_env=False) as browser:
        me = browser.get("/api/v1/me", headers={"Authorization": f"Bearer {token.strip()}"})
        assert me.json()["role"] == "viewer"
        browser.get(added.stdout.strip())
        assert browser.get("/account/").status_code == 200
    with httpx.Client(base_url=instance.url, trust_env=False) as browser:
        browser.get(instance.cli("user", "link", "scripted").stdout.strip())
        assert browser.get("/account/").status_code == 200
    assert not [email for email in instance.smtp.messages if "s@example.test" in email.recipients]


def test_a_token_for_nobody_prints_nothing_and_names_the_cause(instance):
    refused = instance.cli("token", "nobody", check=False)

    assert (refused.returncode, refused.stdout) == (2, "")
    assert "no user named 'nobody'" in refused.stderr


def test_a_message_arrives_after_a_dead_server_and_a_worker_killed_while_sending(
    make_instance, tmp_path
):
    instance = make_instance()
    smtp, log = instance.smtp, tmp_path / "losses.jsonl"
    instance.api.patch("/me", json={"email": "owner@example.test"}).raise_for_status()
    smtp.stop()
    log.write_text('{"step": 1, "loss": 0.8}\n{"step": 2, "loss": NaN}\n')
    instance.cli("watch", "diverged", "--host", "local", "--log", log)
    until(lambda: any(m["error"] for m in instance.api.get("/messages").json()["items"]))

    sending = []

    async def hang_once(server, session, envelope, address, options):
        if not sending:
            sending.append(address)
            await asyncio.sleep(600)
        envelope.rcpt_tos.append(address)
        return "250 OK"

    smtp.handle_RCPT = hang_once
    smtp.start()
    until(lambda: sending)
    worker = instance.child("default")
    for process in [*worker.children(recursive=True), worker]:
        process.kill()

    until(lambda: instance.api.get("/messages", params={"sent": True}).json()["count"], 180)
    assert [email["Subject"] for email in smtp.messages] == [
        "[Tailboard] diverged: loss is NaN since step 2"
    ]
