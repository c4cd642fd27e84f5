import pytest
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext

from runs.accounts.models import User
from runs.alerts import incident_actions
from runs.alerts.backends import channels
from runs.alerts.models import Channel, Message
from tests.support.alerting import drift, fix, later
from tests.support.factories import make_run, make_user

pytestmark = pytest.mark.django_db


@pytest.fixture
def run(client):
    client.force_login(make_user("admin"))
    return make_run()


def test_every_page_shows_an_incident_s_text_as_text(client, run):
    incident = drift(run, "<b>pad</b> & co", lines=["<i>line</i>"])
    later(seconds=5)

    for path in ("/incidents/", f"/incidents/{incident.pk}/", "/runs/run/alerts/panel/"):
        page = client.get(path).text
        assert "&lt;b&gt;pad&lt;/b&gt; &amp; co" in page
        assert "<i>line" not in page


def test_open_incidents_come_first_and_can_be_filtered(client, run):
    drift(make_run("older"), "Still wrong")
    drift(run, "Put right")
    fix(run)

    page = client.get("/incidents/").text
    assert page.index("Still wrong") < page.index("Put right")
    assert "Put right" not in client.get("/incidents/?state=open").text
    assert "Still wrong" not in client.get("/incidents/?place=run").text
    assert "No incident matches" in client.get("/incidents/?kind=disk&place=%00").text


def test_the_page_s_queries_do_not_grow_with_its_incidents(client, run):
    def queries():
        with CaptureQueriesContext(connection) as made:
            client.get("/incidents/")
        return len(made)

    drift(run, since_step=1)
    few = queries()
    for number in range(20):
        drift(make_run(f"run-{number}"), since_step=1)

    assert queries() == few


def test_buttons_acknowledge_and_silence_and_links_do_not(client, run):
    incident = drift(run)
    assert client.get(f"/incidents/{incident.pk}/acknowledge/").status_code == 405

    client.post(f"/incidents/{incident.pk}/silence/", {"hours": 8})
    assert "The silence ends" in client.get(incident.get_absolute_url()).text
    client.post(f"/incidents/{incident.pk}/acknowledge/")
    client.post("/runs/run/alerts/silence/", {"hours": 1})

    assert incident_actions.get_incident(incident.pk).acknowledged_by == "admin"
    assert incident_actions.silenced_until(run)
    assert client.post("/runs/run/alerts/silence/", {"hours": "soon"}).status_code == 422


def test_without_a_server_messages_wait_on_a_page_for_their_own_reader(client, run):
    drift(run)
    later(seconds=5)

    page = client.get("/alerts/messages/").text
    assert "1 message is waiting" in page
    assert "lr: repo 0.1, live 0.2" in page

    viewer = Client()
    viewer.force_login(make_user("viewer"))
    assert "lr: repo" not in viewer.get("/alerts/messages/").text
    assert viewer.post("/alerts/messages/discard/").status_code == 403

    client.post("/alerts/messages/discard/")
    assert not Message.objects.exists()


def test_a_viewer_chooses_kinds_and_follows_a_run(client):
    viewer, run = make_user("viewer"), make_run()
    client.force_login(viewer)

    client.post("/alerts/choices/", {"scope": "none", "kinds": ["drift"]})
    client.post("/runs/run/alerts/choice/", {"choice": "follow"})
    drift(run)
    drift(make_run("other"))

    assert "Followed" in client.get("/alerts/choices/").text
    assert [(m.user, m.subject) for m in later(seconds=5)] == [(viewer, "run: Config drift: lr")]


def test_saving_a_server_sends_a_test(client, run, smtp):
    server = {"smtp-host": "127.0.0.1", "smtp-port": smtp.port, "smtp-security": "none"}

    page = client.post("/alerts/delivery/", server, follow=True).text

    assert "A test message was sent to admin@example.test" in page
    assert len(smtp.messages) == 1
    assert "not a server" in client.post("/alerts/delivery/", {"smtp-host": "a b/c"}).text


def test_the_banner_says_that_alerts_wait_only_while_no_channel_gets_them(client, run):
    assert "Alerts are not being sent" in client.get("/incidents/").text

    channel = channels.add("team", "json://127.0.0.1/hook", actor=User.objects.get())
    page = client.get("/incidents/").text
    assert "Alerts are not being sent" not in page
    assert "Alerts go only to your chat or webhook channels" in page

    Channel.objects.filter(pk=channel.pk).update(error="The service answered 503.")
    assert "Alerts are not being sent" in client.get("/incidents/").text
