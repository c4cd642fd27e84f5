"""A config is UTF-8, or what its byte-order mark says. Any other byte passes through untouched."""

import base64
import html
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from configsync.comparison import hydra
from configsync.comparison.drift import compare
from configsync.comparison.patch import repo_patch
from configsync.comparison.plan import plan
from configsync.comparison.rules import Rules, parse_rules
from configsync.comparison.sides import live_side, repo_side
from configsync.formats import InvalidConfig, Refused, parse
from configsync.pushes import approvals
from runs.secrets import MASK
from tests.support.pushing import Trainer, user, written

# Each takes a comment, a name and a number.
LAYOUTS = {
    "yaml": b"# %s\nname: %s\nturns: %d\n",
    "toml": b'# %s\nname = "%s"\nturns = %d\n',
    "json": b'{"note": "%s",\n"name": "%s",\n"turns": %d}\n',
    "ini": b"; %s\nname = %s\nturns = %d\n",
    "env": b"# %s\nname='%s'\nturns=%d\n",
}
UTF_8, CP1252 = "café".encode(), "café".encode("cp1252")


def sides(repo, live, kind="yaml"):
    rules = Rules()
    ours, theirs = parse(repo, f"repo.{kind}"), parse(live, f"live.{kind}")
    return repo_side([ours], rules), live_side(theirs, rules), rules


@pytest.mark.parametrize("kind", ["yaml", "toml", "ini", "env"])
def test_a_stray_byte_in_a_comment_is_no_drift_and_its_line_is_named(kind):
    repo, live = (LAYOUTS[kind] % (comment, UTF_8, 1) for comment in (b"ok", b"25\xb0"))

    comparison = compare(*sides(repo, b"\n" + live, kind))

    assert comparison.changes == []
    [note] = comparison.notes
    assert f"live.{kind} has bytes that are not UTF-8 on line 2." in note


@pytest.mark.parametrize("kind", LAYOUTS)
@pytest.mark.parametrize("name", [UTF_8, CP1252])
@settings(max_examples=20, derandomize=True, deadline=None)
@given(stray=st.lists(st.sampled_from(b"\x81\x9d\xb0\xc3\xe9\xed\xffa"), min_size=1).map(bytes))
def test_a_push_writes_the_repos_bytes_and_keeps_every_other_byte(kind, name, stray):
    repo, live = LAYOUTS[kind] % (stray, name, 30), LAYOUTS[kind] % (stray, b"tea", 70)

    assert plan(*sides(repo, live, kind)).data == repo


@pytest.mark.parametrize("kind", LAYOUTS)
def test_a_value_that_differs_only_by_its_encoding_is_drift_with_that_cause(kind):
    repo, live = (LAYOUTS[kind] % (b"ok", name, 1) for name in (UTF_8, CP1252))

    comparison = compare(*sides(repo, live, kind))

    [change] = comparison.changes
    assert (change.live.strip("\"'"), change.to_json()["encoding_only"]) == (r"caf\xe9", True)
    assert any(note.startswith("name differs only by its encoding") for note in comparison.notes)
    assert plan(*sides(repo, live, kind)).data == repo


def test_another_letter_is_not_put_down_to_the_encoding():
    [change] = compare(*sides(b"a: [%s]" % UTF_8, b"a: [caf\xe8]")).changes

    assert "encoding_only" not in change.to_json()


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_a_byte_order_mark_gives_the_encoding(encoding):
    live = "\ufeffname: café\nturns: 70\n"

    pushed = plan(*sides(b"name: %s\nturns: 30" % UTF_8, live.encode(encoding))).data

    assert pushed == live.replace("70", "30").encode(encoding)
    with pytest.raises(InvalidConfig, match="byte-order mark says"):
        parse(live.encode(encoding)[:-1], "a.yaml")
    with pytest.raises(Refused, match=f"cannot be written in {encoding}"):
        plan(*sides(b"name: %s" % CP1252, live.encode(encoding)))


@pytest.mark.parametrize("comment", [b"\n# 25\xb0\n", b" # 25\xb0\n"])
def test_a_patch_applies_to_a_file_with_stray_bytes(tmp_path, comment):
    repo = b"a: 1" + comment + b"name: tea\n"
    (tmp_path / "repo.yaml").write_bytes(repo)

    patch = repo_patch(*sides(repo, b"a: 2\nname: %s\n" % CP1252))
    subprocess.run(patch.command.split(), input=patch.data, cwd=tmp_path, check=True)

    assert (tmp_path / "repo.yaml").read_bytes() == repo.replace(b"1", b"2")
    assert (patch.text.encode() == patch.data) == comment.startswith(b"\n")
    assert "not UTF-8" in patch.left_out["name"]


def test_a_hydra_config_keeps_its_stray_bytes():
    data = b"# 25\xb0\nname: %s\n" % CP1252

    composed = hydra.compose({"conf/a.yaml": data}.get, "conf/a.yaml", None)

    assert composed.values["name"].same_as(parse(data, "a.yaml").values["name"])


@pytest.mark.parametrize("in_rules", [UTF_8, CP1252])
@pytest.mark.parametrize("in_config", [UTF_8, CP1252])
def test_a_key_pattern_matches_whichever_file_is_not_utf_8(in_rules, in_config):
    [key] = parse(b"%s: 1" % in_config, "a.yaml").values
    text = b'ignore = ["NAME"]\nsecret = ["*NAME*"]\nhot = ["NAME"]\nrestart = ["caf*", "NAME*"]'

    rules = parse_rules(text.replace(b"NAME", in_rules))

    assert rules.ignores(key) and rules.hides(f"a.{key}.b") and rules.reload_of(key) == "hot"
    assert not any(map(rules.ignores, ["cafe", "caf", "cafés", "caféé"]))


def test_a_pattern_does_not_match_another_letter_of_its_own_encoding():
    assert not parse_rules(b'ignore = ["%s"]' % UTF_8).ignores("cafè")
    assert not parse_rules(b'ignore = ["%s"]' % CP1252).ignores(r"caf\xe8")


@pytest.mark.django_db
@pytest.mark.parametrize("name", [UTF_8, CP1252])
def test_a_repos_rules_file_that_is_not_utf_8_still_masks_its_secrets(tmp_path, client, name):
    rules = b'secret = ["%s"]' % CP1252
    trainer = Trainer(tmp_path, repo=b"%s: from-repo\n" % name, rules=rules)
    trainer.path.write_bytes(b"%s: from-host\n" % name)
    trainer.look()
    client.force_login(user("admin"))

    [change] = client.get("/api/v1/runs/run/drift").json()["changes"]

    assert (change["repo"], change["live"]) == (MASK, MASK)


def test_a_config_in_utf_16_gets_a_note_that_says_what_to_do():
    [note] = compare(*sides(b"a: 1", "a: 1".encode("utf-16"))).notes

    assert note.startswith("live.yaml is saved as UTF-16") and "save it as UTF-8" in note


@pytest.mark.django_db
def test_stray_bytes_survive_storage_pages_the_api_alerts_a_push_and_a_rollback(tmp_path, client):
    repo = b"name: %s\nmax_turns: 30 # \xb0\n" % UTF_8
    live = b"# 25\xb0\nname: %s\nmax_turns: 70\ncl\xe9: [\xe9]\n" % CP1252
    rules = b'# r\xe8gles\n[[validate]]\nname = "r\xe8gle"\nrequire = \'config["name"] != "x"\'\n'
    trainer = Trainer(tmp_path, repo=repo, rules=rules)
    trainer.path.write_bytes(live)
    trainer.look()
    client.force_login(user("admin"))
    api, config = "/api/v1/runs/run", trainer.config.pk

    def shown(url):
        reply = client.get(url)
        assert reply.status_code == 200, url
        return html.unescape(reply.text)

    changes = {each["key"]: each for each in client.get(f"{api}/drift").json()["changes"]}
    assert (changes["name"]["live"], changes["name"]["encoding_only"]) == (r"caf\xe9", True)
    assert changes[r"cl\xe9"]["live"] == r"[\xe9]"
    assert "Only the encoding differs" in shown("/runs/run/drift/")
    assert r"# 25\xb0" in shown(f"/runs/run/configs/{config}/diff/")
    assert "gles" in shown("/runs/run/rules/") and "gles" in shown(f"{api}/rules")
    assert r"caf\\xe9" in shown(f"{api}/configs/{config}/diff")
    [incident] = trainer.incidents("drift")
    assert any(r"caf\xe9" in line and "only the encoding" in line for line in incident.lines)

    patch_url = f"/runs/run/configs/{config}/patch/"
    data = client.get(patch_url, {"download": 1}).content
    assert b"+max_turns: 70 # \xb0\n" in data
    assert base64.b64decode(client.get(f"{api}/configs/{config}/patch").json()["base64"]) == data
    assert "data-copy" not in shown(patch_url)

    push = trainer.push()
    assert trainer.path.read_bytes() == live.replace(CP1252, UTF_8).replace(b"70", b"30")
    assert r"caf\xe9" in shown(push.get_absolute_url())
    for url in (f"/api/v1/pushes/{push.pk}", "/runs/run/history/", "/runs/run/report/", "/audit/"):
        shown(url)
    trainer.look()
    written(approvals.roll_back(push, actor=user("admin")))
    assert trainer.path.read_bytes() == live
