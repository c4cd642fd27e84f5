import shutil

import pytest

from configsync.repos.git import RepoError
from configsync.repos.locations import locate, path_in
from configsync.repos.reader import RepoReader
from tests.support.repos import GitRepo


@pytest.fixture
def repo(tmp_path):
    return GitRepo(tmp_path / "my repo")


def reader_of(repo):
    return RepoReader(repo.folder, "repo")


def test_branches_tags_and_ids_name_commits(repo):
    first = repo.commit({"a.yaml": "x: 1\n"})
    repo.git("tag", "--annotate", "v1", "--message", "Release")
    second = repo.commit({"a.yaml": "x: 2\n"})

    names = ["v1", first[:8], "HEAD~1", "main", "HEAD"]

    assert [reader_of(repo).commit(name) for name in names] == [first] * 3 + [second] * 2


@pytest.mark.parametrize("ref", ["nope", "--all", "a commit 5", "HEAD:a.yaml", "$(touch made)"])
def test_a_ref_that_does_not_exist_is_named(repo, ref):
    repo.commit({"a.yaml": "x: 1\n"})

    with pytest.raises(RepoError, match="no branch, tag or commit named") as raised:
        reader_of(repo).commit(ref)

    assert ref in str(raised.value)
    assert not (repo.folder / "made").exists()


def test_files_are_read_byte_for_byte_whatever_their_names(repo):
    files = {"-x.yaml": b"a: 1\r\n", "a b/*.yaml": b"\xef\xbb\xbfb: 2", "損失.yaml": b""}
    commit = repo.commit(files)

    assert reader_of(repo).trees([commit], [*files, "a b", "a blob 1"]) == [files]


def test_links_are_followed_only_inside_the_repo(repo, tmp_path):
    (tmp_path / "outside.yaml").write_text("x: 9\n")
    (repo.folder / "out.yaml").symlink_to("../outside.yaml")
    (repo.folder / "broken.yaml").symlink_to("gone.yaml")
    (repo.folder / "in.yaml").symlink_to("real.yaml")
    commit = repo.commit({"real.yaml": "x: 1\n"})
    paths = ["out.yaml", "broken.yaml", "in.yaml"]

    assert reader_of(repo).trees([commit], paths) == [{"in.yaml": b"x: 1\n"}]
    assert reader_of(repo).working(paths) == {"in.yaml": b"x: 1\n"}


def test_the_log_has_only_the_commits_that_touched_the_file(repo):
    repo.commit({"*.yaml": "x: 1\n"}, "Add it")
    repo.commit({"other.yaml": "y: 1\n"}, "Add another")
    last = repo.commit({"*.yaml": "x: 2\n"}, "Raise <x> to 100%")

    log = reader_of(repo).log(last, ["*.yaml"], 10)

    assert [(each.author, each.subject) for each in log] == [
        ("admin", "Raise <x> to 100%"),
        ("admin", "Add it"),
    ]


def test_reading_writes_nothing(repo):
    commit = repo.commit({"a.yaml": "x: 1\n"})
    repo.write({"a.yaml": "x: 2\n"})
    before = {path: path.stat().st_mtime_ns for path in repo.folder.rglob("*")}

    reader = RepoReader(repo.folder, locate(str(repo.folder)).shown)
    reader.trees([reader.commit("HEAD")], reader.paths_under(commit, ""))
    reader.log(commit, ["a.yaml"], 5)

    assert {path: path.stat().st_mtime_ns for path in repo.folder.rglob("*")} == before


def test_a_repo_that_is_gone_is_not_mistaken_for_the_one_around_it(repo):
    repo.commit({"a.yaml": "x: 1\n"})
    inner = GitRepo(repo.folder / "inner")
    shutil.rmtree(inner.folder / ".git")

    with pytest.raises(RepoError, match="cannot be read"):
        reader_of(inner).commit("HEAD")


def test_a_linked_worktree_has_its_own_head(repo, tmp_path):
    first = repo.commit({"a.yaml": "x: 1\n"})
    repo.git("worktree", "add", "--quiet", "--detach", str(tmp_path / "linked"))
    repo.commit({"a.yaml": "x: 2\n"})

    assert RepoReader(tmp_path / "linked", "linked").commit("HEAD") == first


def test_paths_start_at_the_folder_that_was_given(repo):
    repo.commit({"configs/a.yaml": "x: 1\n"})
    location = locate(f"{repo.folder}/configs/")

    assert location.shown == str(repo.folder)
    assert path_in(location, "./a.yaml") == "configs/a.yaml"
    assert path_in(location, f"{repo.folder}/configs/a.yaml") == "configs/a.yaml"
    for outside in ("../../a.yaml", f"{repo.folder.parent}/a.yaml", "../.git/config", "a\n.yaml"):
        with pytest.raises(RepoError):
            path_in(location, outside)


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("https://me:hunter2@example.test/a.git", "https://example.test/a.git"),
        ("https://hunter2@example.test:8443/a/", "https://example.test:8443/a"),
        ("https://me:p@hunter2@example.test/a", "https://example.test/a"),
        ("https://example.test/a?token=hunter2", "https://example.test/a"),
        ("ssh://git:hunter2@example.test/a", "ssh://git@example.test/a"),
        ("git@example.test:team/a.git", "git@example.test:team/a.git"),
    ],
)
def test_a_url_is_shown_without_its_credentials(given, shown):
    assert locate(given).shown == shown


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("https://me:hunter2/x@example.test/a", "malformed"),
        ("ftp://me:hunter2@example.test/a", "must start with one of"),
        ("ext::true", "must start with one of"),
        ("relative/folder", "full path"),
        ("--bare", "full path"),
    ],
)
def test_what_names_no_repo_is_refused(given, cause):
    with pytest.raises(RepoError, match=cause) as raised:
        locate(given)

    assert "hunter2" not in str(raised.value)


def test_a_plain_or_absent_folder_is_named(tmp_path):
    with pytest.raises(RepoError, match="cannot be read as a git repository"):
        locate(str(tmp_path))
    with pytest.raises(RepoError, match="There is no folder"):
        locate(str(tmp_path / "absent"))
