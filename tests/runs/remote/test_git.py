import random
import shutil
from pathlib import Path

import pytest

from runs.remote.git import Clone, CloneError, HostGit, NoClone, find_clone, path_in_clone
from runs.remote.local import LocalFiles
from tests.support.repos import GitRepo


@pytest.fixture
def repo(tmp_path):
    made = GitRepo(tmp_path / "granted" / "it's a $project")
    made.commit({"train.py": "print(1)\n", "configs/a.yaml": "lr: 0.1\n"})
    return made


def test_a_folder_gives_its_clone_over_ssh(repo, sshd, dial):
    repo.git("remote", "add", "origin", "https://me:hunter2@git.example.test/team/project.git")
    files = dial(sshd.line)

    clone = find_clone(files, str(repo.folder / "configs"))

    remote = "https://git.example.test/team/project.git"
    assert clone == Clone(str(repo.folder), repo.git("rev-parse", "HEAD"), "main", remote)
    assert path_in_clone(clone, f"{repo.folder}/configs/a.yaml") == "configs/a.yaml"
    assert path_in_clone(clone, f"{repo.folder}2/a.yaml") is None


def test_a_committed_file_comes_back_byte_for_byte_however_long(repo, sshd, dial):
    data = random.Random(0).randbytes(1_500_000)
    repo.commit({"weights.bin": data})
    repo.write({"weights.bin": "edited"})
    git = HostGit(dial(sshd.line), str(repo.folder))

    assert git.output("cat-file", "blob", "HEAD:weights.bin") == data


def test_the_remote_of_the_branch_comes_before_origin(repo):
    repo.git("remote", "add", "origin", "git@git.example.test:a.git")
    repo.git("remote", "add", "fork", "ssh://git:pw@git.example.test/b.git")
    repo.git("config", "branch.main.remote", "fork")

    assert find_clone(LocalFiles(), str(repo.folder)).remote == "ssh://git@git.example.test/b.git"


def test_a_clone_may_have_no_commit_no_branch_and_no_remote(repo, tmp_path):
    new = GitRepo(tmp_path / "new")
    repo.git("checkout", "--quiet", "--detach")

    assert find_clone(LocalFiles(), str(new.folder)) == Clone(str(new.folder), "", "main", "")
    assert find_clone(LocalFiles(), str(repo.folder)).branch == ""


def test_a_plain_folder_is_no_clone(tmp_path):
    with pytest.raises(NoClone):
        find_clone(LocalFiles(), str(tmp_path))


def test_a_host_without_git_says_so(repo, tmp_path, monkeypatch):
    for program in ("tail", "head", "base64"):
        (tmp_path / program).symlink_to(shutil.which(program))
    monkeypatch.setenv("PATH", str(tmp_path))

    with pytest.raises(CloneError, match="git is not installed"):
        find_clone(LocalFiles(), str(repo.folder))


def test_a_host_without_a_shell_says_so(repo, make_sshd, dial):
    files = dial(make_sshd("ForceCommand internal-sftp").line)

    with pytest.raises(CloneError, match="does not run shell commands"):
        find_clone(files, str(repo.folder))


def test_a_clone_must_lie_wholly_within_the_grant(repo, tmp_path):
    granted = [str(tmp_path / "granted")]
    private = GitRepo(tmp_path / "private")
    private.commit({"plan.txt": "private"})
    private.git("worktree", "add", "--quiet", f"{granted[0]}/worktree")
    private.git("clone", "--quiet", "--shared", ".", f"{granted[0]}/shared")

    assert find_clone(LocalFiles(), str(repo.folder), within=granted).root == str(repo.folder)
    for folder, within in [
        (Path(granted[0], "worktree"), granted),
        (Path(granted[0], "shared"), granted),
        (repo.folder / "configs", [str(repo.folder / "configs")]),
    ]:
        with pytest.raises(CloneError, match="outside the granted folder"):
            find_clone(LocalFiles(), str(folder), within=within)
