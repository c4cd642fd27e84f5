"""Opens a repo: a folder where it is, and a URL through a bare copy in the data folder."""

import hashlib
import shutil
import time
from pathlib import Path

from django.conf import settings
from filelock import FileLock, Timeout

from configsync.models import Repo
from configsync.repos.git import RepoError, git
from configsync.repos.reader import Reader
from runs import keys

_FETCH_SECONDS = 120
_HEAD = "refs/remote-head"
# As a pattern, HEAD may be absent: a new remote's often names a branch that was never pushed.
_REFSPECS = ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*", f"+HEAD*:{_HEAD}*"]


def open_repo(repo: Repo, *, max_age_seconds: float = 0) -> Reader:
    """A remote repo is fetched first, so it matters to nobody which worker has which copy."""
    if not repo.is_remote:
        return Reader(Path(repo.location), repo.location)
    name = hashlib.sha256(repo.location.encode()).hexdigest()[:24]
    folder = Path(settings.DATA_DIR) / "repos" / name
    try:
        folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock"), timeout=_FETCH_SECONDS):
            _update(folder, keys.decrypt(repo.sealed_url).decode(), max_age_seconds)
    except Timeout:
        raise RepoError(f"Another fetch of {repo.location} has not finished.") from None
    except (RepoError, OSError) as error:
        raise RepoError(f"The repo {repo.location} cannot be fetched; {error}") from None
    return Reader(folder, repo.location, head=_HEAD)


def _update(folder: Path, url: str, max_age_seconds: float) -> None:
    fetched = folder / "fetched"
    if fetched.exists() and 0 <= time.time() - fetched.stat().st_mtime < max_age_seconds:
        return
    try:
        _fetch(folder, url)
    except RepoError:
        if not folder.exists():
            raise
        # Only a remote that answers shows the copy to be at fault, as after a killed fetch.
        git(folder.parent, "ls-remote", "--", url, "HEAD")
        shutil.rmtree(folder)
        _fetch(folder, url)
    fetched.touch()


def _fetch(folder: Path, url: str) -> None:
    """The URL is given each time, so that its credentials are in no file."""
    if not folder.exists():
        git(folder.parent, "init", "--quiet", "--bare", "--template=", folder.name)
    options = ["--quiet", "--prune", "--no-write-fetch-head", "--no-auto-gc"]
    arguments = ["--git-dir=.", "fetch", *options, "--", url, *_REFSPECS]
    git(folder, *arguments, timeout_seconds=_FETCH_SECONDS)
