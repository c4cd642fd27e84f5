"""What a clone's remote is to Tailboard. Nothing here fetches it, since only a host named it."""

import re
from contextlib import suppress
from pathlib import Path

from configsync.models import Repo
from configsync.repos.git import RepoError
from configsync.repos.locations import locate

_ADDRESS = re.compile(
    r"(?i)(?:[a-z+]+://)?(?:[^/@]*@)?(?P<server>[^/:]*)(?::\d+(?=/))?[:/]?(?P<path>.*)"
)


def added_repo(remote: str) -> str:
    """The location of the repo that an admin has added for this remote, by SSH or HTTPS."""
    added = Repo.objects.filter(host=None).order_by("pk").values_list("location", flat=True)
    same = [each for each in added if remote and _identity(each) == _identity(remote)]
    return remote if remote in same else next(iter(same), "")


def can_be_added(remote: str) -> bool:
    """A remote that is a folder is of use only if Tailboard's own machine has it too."""
    with suppress(RepoError, OSError):
        if remote.startswith(("/", "file://")):
            return Path(remote.removeprefix("file://")).is_dir()
        return ":" in remote and not remote.startswith((".", "~")) and bool(locate(remote).url)
    return False


def _identity(location: str) -> tuple[str, str]:
    found = _ADDRESS.match(location)
    assert found is not None
    return found["server"].lower(), found["path"].strip("/").removesuffix(".git").rstrip("/")
