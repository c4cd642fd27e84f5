import pytest

from runs.audit.models import AuditEvent
from tests.support.factories import make_user
from tests.support.rows import run_with
from tests.support.scenes import CONFIG, scene  # noqa: F401

NOTES = "/api/v1/runs/run/notes"


@pytest.fixture
def run(db):
    return run_with([{"step": 10, "loss": 1}, {"step": 20, "loss": 0.5}])[0]


def send(client, user, method, path=NOTES, **body):
    client.force_login(user)
    return getattr(client, method)(path, body, content_type="application/json")


def test_a_note_is_about_the_current_step_unless_it_names_another(run, client):
    ada = make_user("operator", "ada")

    added = send(client, ada, "post", text=" Lowered the rate.\r\nWatch the loss. ")
    send(client, ada, "post", text="A spike", step=12.5)

    assert added.status_code == 201
    assert [(n["author"], n["step"], n["text"]) for n in client.get(NOTES).json()["items"]] == [
        ("ada", 20, "Lowered the rate.\nWatch the loss."),
        ("ada", 12.5, "A spike"),
    ]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"text": " \n"}, "empty"),
        ({"text": "x" * 10_001}, "at most 10,000 characters"),
        ({"text": "x", "step": "inf"}, "finite"),
    ],
)
def test_a_bad_note_is_refused_with_its_cause(run, client, body, cause):
    answer = send(client, make_user(), "post", **body)

    assert answer.status_code == 422 and cause in answer.json()["detail"]
    assert not run.journal_notes.exists()


def test_only_the_author_or_an_admin_changes_a_note_and_each_change_is_audited(run, client):
    ada, other, admin = make_user("operator", "ada"), make_user("operator"), make_user()
    path = f"{NOTES}/{send(client, ada, 'post', text='first').json()['id']}"

    assert send(client, other, "patch", path, text="theirs").status_code == 403
    assert send(client, other, "delete", path).status_code == 403
    edited = send(client, ada, "patch", path, text="second").json()
    assert edited["text"] == "second" and edited["edited_at"]
    assert send(client, admin, "delete", path).status_code == 204
    assert send(client, admin, "delete", path).status_code == 404
    assert list(AuditEvent.objects.order_by("pk").values_list("action", "actor")) == [
        ("note.added", "ada"),
        ("note.edited", "ada"),
        ("note.deleted", "admin"),
    ]


def test_a_value_that_is_declared_secret_later_is_masked_in_an_older_note(scene, client):  # noqa: F811
    scene.start(CONFIG + "login: swordfish-77\n")
    assert "swordfish-77" in send(client, scene.admin, "post", text="Used swordfish-77").text

    send(client, scene.admin, "post", "/api/v1/runs/run/rules/labels", key="login", label="secret")

    (note,) = client.get(NOTES).json()["items"]
    assert note["text"].startswith("Used ") and "swordfish" not in note["text"]
