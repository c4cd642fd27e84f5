"""Opens a repo. A folder is read in place, and a URL is fetched into the data folder."""

import hashlib
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

from django.conf import settings
from filelock import FileLock, Timeout

from configsync.models import Repo
from configsync.repos.failures import NOT_FIXED_BY_A_NEW_COPY, Cause
from configsync.repos.git import GitFailed, GitTimedOut, RepoError, check_version, git
from configsync.repos.host_clones import reader_for
from configsync.repos.locations import split_credentials
from configsync.repos.reader import RepoReader
from runs import crypto
from runs.hosts.connections import connect

_FETCH_SECONDS = 120
_SHA256_DIGITS = 64
_HEAD = "refs/remote-head"
# HEAD is fetched as a pattern, which may match nothing: a new remote's HEAD is often unborn.
_REFSPECS = ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*", f"+HEAD*:{_HEAD}*"]

_HELPER = (
    '!f() { test "$1" != get || printf "username=%s\\npassword=%s\\n" '
    '"$TAILBOARD_GIT_USER" "$TAILBOARD_GIT_PASSWORD"; }; f'
)


class Remote:
    """Runs git against a URL, with the URL's credentials on no command line and in no file.

    Every user of a machine can read its command lines. So git is given the URL without
    credentials, and a credential helper that takes them from its environment.
    """

    def __init__(self, url: str) -> None:
        self.url, self._user, self._password = split_credentials(url)

    def git(self, folder: Path, *arguments: str, timeout_seconds: float = 30) -> bytes:
        def run(*options: str) -> bytes:
            return git(
                folder,
                *options,
                *arguments,
                timeout_seconds=timeout_seconds,
                variables={
                    "TAILBOARD_GIT_USER": self._user,
                    "TAILBOARD_GIT_PASSWORD": self._password,
                },
                secret=self._password or self._user,
            )

        if not (self._user or self._password):
            return run()
        # The setting names this server, so that a redirect to another is not sent the credentials.
        setting = f"credential.{'/'.join(self.url.split('/')[:3])}"
        try:
            # The empty value turns off the account's own helpers, which would store the token.
            return run("-c", f"{setting}.helper=", "-c", f"{setting}.helper={_HELPER}")
        except GitFailed as error:
            if self._password or error.cause != Cause.SIGN_IN:
                raise
        # The URL held a user name and not a token. The account's helpers may have the password.
        return run(f"--config-env={setting}.username=TAILBOARD_GIT_USER")


@contextmanager
def reading(repo: Repo, *, max_age_seconds: float = 0) -> Iterator[RepoReader]:
    """As `open_repo`, but also for a clone on a host. Reading that one may raise `HostError`."""
    if repo.host is None:
        yield open_repo(repo, max_age_seconds=max_age_seconds)
        return
    with connect(repo.host) as files:
        yield reader_for(repo, files)


def open_repo(repo: Repo, *, max_age_seconds: float = 0) -> RepoReader:
    """A remote repo is fetched first, so that every worker's copy gives the same answers."""
    if not repo.is_remote:
        return RepoReader(Path(repo.location), repo.location)
    name = hashlib.sha256(repo.location.encode()).hexdigest()[:24]
    folder = _cache_folder() / name
    try:
        folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock"), timeout=_FETCH_SECONDS):
            _update(folder, Remote(crypto.decrypt(repo.sealed_url).decode()), max_age_seconds)
    except Timeout:
        raise RepoError(
            f"Another fetch of {repo.location} has not finished. Try again in a minute."
        ) from None
    except GitTimedOut as error:
        raise RepoError(
            f"The repo {repo.location} cannot be fetched; {error} Check that `git ls-remote` "
            "reaches it from the computer that runs Tailboard."
        ) from None
    except (RepoError, OSError) as error:
        raise RepoError(f"The repo {repo.location} cannot be fetched; {error}") from None
    return RepoReader(folder, repo.location, head=_HEAD)


def unused_since(moment: datetime) -> list[Path]:
    return [folder for folder in _cache_folder().glob("*/") if _is_unused(folder, moment)]


def prune(before: datetime) -> int:
    """Delete the copies that were last fetched before then, and compact the others."""
    deleted = 0
    for folder in _cache_folder().glob("*/"):
        # A copy that is being fetched, or is damaged, is left to that fetch or the next.
        with suppress(Timeout, RepoError), FileLock(folder.with_suffix(".lock"), timeout=0):
            if _is_unused(folder, before):
                shutil.rmtree(folder)
                deleted += 1
            else:
                # A run may be pinned to a commit that no branch has any more.
                options = ["--git-dir=.", "-c", "gc.autoDetach=false"]
                compact = ["gc", "--auto", "--quiet", "--no-prune"]
                git(folder, *options, *compact, timeout_seconds=_FETCH_SECONDS / 2)
    return deleted


def _cache_folder() -> Path:
    return Path(settings.DATA_DIR) / "repos"


def _is_unused(folder: Path, moment: datetime) -> bool:
    fetched = folder / "fetched"
    return (fetched if fetched.exists() else folder).stat().st_mtime < moment.timestamp()


def _update(folder: Path, remote: Remote, max_age_seconds: float) -> None:
    fetched = folder / "fetched"
    if fetched.exists() and 0 <= time.time() - fetched.stat().st_mtime < max_age_seconds:
        return
    check_version()
    if not folder.exists():
        _rebuild(folder, remote)
    else:
        try:
            _fetch(folder, remote)
        except GitTimedOut:
            raise
        except RepoError as error:
            if isinstance(error, GitFailed) and error.cause in NOT_FIXED_BY_A_NEW_COPY:
                raise
            # The copy may be at fault, as after a killed fetch.
            _rebuild(folder, remote)
    fetched.touch()


def _rebuild(folder: Path, remote: Remote) -> None:
    """An old copy is deleted only once the remote has answered."""
    refs = remote.git(folder.parent, "ls-remote", "--heads", "--tags", "--", remote.url)
    # The copy must name its objects with the same hash function as the remote.
    hashed = "sha256" if refs.find(b"\t") == _SHA256_DIGITS else "sha1"
    if folder.exists():
        shutil.rmtree(folder)
    options = ["--quiet", "--bare", "--template=", f"--object-format={hashed}"]
    git(folder.parent, "init", *options, folder.name)
    _fetch(folder, remote)


def _fetch(folder: Path, remote: Remote) -> None:
    # Without `--update-shallow`, git skips every branch of a shallow remote, and reports success.
    options = ["--quiet", "--prune", "--update-shallow", "--no-write-fetch-head", "--no-auto-gc"]
    arguments = ["--git-dir=.", "fetch", *options, "--", remote.url, *_REFSPECS]
    remote.git(folder, *arguments, timeout_seconds=_FETCH_SECONDS)
