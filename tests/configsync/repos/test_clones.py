"""Repos that are not whole SHA-1 clones: shallow, partial and SHA-256 ones."""

import shutil

import pytest

from configsync.repos.copies import RepoCopy, seal_json
from configsync.sources import follow
from runs.errors import TailboardError
from tests.support import scenes
from tests.support.scenes import CONFIG

scene = scenes.scene


@pytest.fixture
def clone(scene):
    """Clones a repo whose config was changed by its second commit, and not by its third."""

    def make(*options):
        scene.repo.git("config", "uploadpack.allowFilter", "true")
        scene.repo.commit({"train.yaml": CONFIG}, "Add the config")
        scene.repo.commit({"train.yaml": CONFIG.replace("70", "30")}, "Shorten the games")
        scene.repo.commit({"README": "Hello"}, "Add a readme")
        scene.repo.git("clone", "--quiet", *options, scene.repo.url, "../clone")
        scene.live.write_text(CONFIG)
        return scene.folder / "clone"

    return make


def credited(scene):
    return list(scene.config.snapshots.filter(side="repo").values_list("subject", flat=True))


@pytest.mark.parametrize("given", [str, lambda folder: folder.as_uri()], ids=["folder", "URL"])
def test_a_shallow_clone_credits_only_a_commit_that_is_known_to_change_the_file(
    scene, clone, given
):
    folder = clone("--depth=1")
    run = scene.attach(repo=given(folder))
    scene.settle()
    assert scene.changes["max_turns"]["commit"] is None
    assert credited(scene) == [""]

    scene.repo.commit({"train.yaml": CONFIG.replace("70", "20")}, "Shorten them more")
    scene.repo.git("-C", str(folder), "pull", "--quiet", "--ff-only")
    follow(run, actor=scene.admin)

    assert scene.changes["max_turns"]["commit"]["subject"] == "Shorten them more"
    assert credited(scene) == ["", "Shorten them more"]


@pytest.mark.parametrize(
    ("option", "kind"),
    [("--depth=1", "shallow"), ("--filter=blob:none", "partial"), ("--filter=tree:0", "partial")],
)
def test_the_cause_says_that_a_clone_lacks_the_history(scene, clone, option, kind):
    scene.attach(repo=str(clone(option)))
    scene.settle()

    assert scene.changes["max_turns"]["cause"] == (
        "We cannot tell whether the repo or the host changed. "
        f"The repo is a {kind} clone, which lacks earlier versions of this config."
    )


def test_a_whole_clone_is_not_said_to_lack_history(scene, clone):
    folder = clone()
    scene.live.write_text(CONFIG.replace("70", "55"))
    scene.attach(repo=str(folder))
    scene.settle()

    cause = scene.changes["max_turns"]["cause"]
    assert cause.endswith("We cannot tell whether the repo or the host changed.")


def test_a_copy_that_was_stored_without_the_shallow_and_partial_flags_is_read():
    stored = seal_json([{"a.yaml": "eDogMQ=="}, None, [[["c" * 40, "admin", "Add", 1], {}]]])

    copy = RepoCopy.unseal(stored)
    assert (copy.commit.subject, copy.shallow, copy.partial) == ("Add", False, False)


@pytest.mark.parametrize(("kind", "subject"), [("blob:none", "Shorten the games"), ("tree:0", "")])
def test_a_partial_clone_is_compared_and_nothing_is_downloaded_into_it(scene, clone, kind, subject):
    folder = clone(f"--filter={kind}")
    before = set(folder.rglob("*"))

    scene.attach(repo=str(folder))
    scene.settle()

    assert list(scene.changes) == ["max_turns"]
    assert credited(scene) == [subject]
    assert set(folder.rglob("*")) == before


def test_a_file_that_a_partial_clone_has_not_downloaded_is_not_called_absent(scene, clone):
    folder = clone("--filter=blob:none")

    with pytest.raises(TailboardError, match=r"is a partial clone.*Check the commit out"):
        scene.attach(repo=str(folder), ref="HEAD~2")


@pytest.mark.parametrize("remote", [False, True])
def test_a_sha256_repo_is_followed(scene, remote):
    shutil.rmtree(scene.repo.folder / ".git")
    scene.repo.git("init", "--quiet", "--template=", "--object-format=sha256")
    scene.start(repo=scene.repo.url if remote else str(scene.repo.folder))

    commit = scene.commit("70", "30")
    follow(scene.run, actor=scene.admin)

    assert scene.changes["max_turns"]["commit"]["id"] == commit and len(commit) == 64
