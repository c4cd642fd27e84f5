"""Parses and checks what people type to name a repo, or a file in one."""

import posixpath
import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from configsync.repos.git import RepoError, git, text

_URL = re.compile(r"(?P<scheme>[a-z+]+)://(?:(?P<user>[^/]*)@)?(?P<rest>[^?#]*).*", re.IGNORECASE)
_SCP_STYLE = re.compile(r"(?:[\w.+-]+@)?\w[\w.-]*:(?!:).+")
_SCHEMES = ("https", "http", "ssh", "git", "file")


@dataclass(frozen=True, slots=True)
class Location:
    # This is safe to show: a repo's top folder, or a URL without its credentials.
    shown: str
    # Empty for a folder.
    url: str = ""
    # Where the folder that was given lies inside the repo.
    prefix: str = ""


def locate(given: str) -> Location:
    given = checked_line(given.strip(), "repo")
    if match := _URL.fullmatch(given):
        return Location(_without_credentials(match), given)
    if re.match(r"(?i)https?:|[^/@]*:[^/]*@", given):
        # It would pass for `host:path`, and be shown with any token that it holds.
        raise RepoError("The repo's URL is malformed: it should start with https:// or ssh://.")
    if _SCP_STYLE.fullmatch(given):
        return Location(given, given)
    if "://" in given or "::" in given:
        raise RepoError(f"A repo's URL must start with one of: {', '.join(_SCHEMES)}.")
    return _folder(given)


def split_credentials(url: str) -> tuple[str, str, str]:
    """The URL as git is given it, and the user name and password that an HTTP one held."""
    match = _URL.fullmatch(url)
    if match is None or match["scheme"].lower() == "file":
        return url, "", ""
    is_http = match["scheme"].lower() in ("http", "https")
    user, _, password = (match["user"] if is_http and match["user"] else "").partition(":")
    user, password = (checked_line(unquote(each), "repo's password") for each in (user, password))
    return _without_credentials(match), user, password


def checked_line(given: str, what: str) -> str:
    if not given.isprintable() or len(given) > 1000:
        raise RepoError(f"The {what} is too long, or has a line break or control character in it.")
    return given


def path_in(location: Location, given: str) -> str:
    """The path from the repo's top, for one that is absolute or starts at the given folder."""
    path = checked_line(given, "path")
    if path.startswith("/") and not location.url:
        real = Path(path).parent.resolve() / Path(path).name
        path = posixpath.relpath(real, location.shown)
    else:
        path = posixpath.normpath(posixpath.join(location.prefix, path))
    if path.startswith("/") or path.split("/")[0] in (".", "..", ".git"):
        raise RepoError(f"{given!r} is not the path of a file inside the repo {location.shown}.")
    return path


def _without_credentials(url: re.Match[str]) -> str:
    scheme = url["scheme"].lower()
    if scheme not in _SCHEMES:
        raise RepoError(f"A repo's URL must start with one of: {', '.join(_SCHEMES)}.")
    if re.match(r"[^/\[]*:(?!\d*(/|$))|[^/]*:.*@", url["rest"]):
        raise RepoError("The repo's URL is malformed. In a password, write / as %2F.")
    # Over HTTP, a token can stand in the user's place too.
    user = f"{url['user'].partition(':')[0]}@" if url["user"] and scheme == "ssh" else ""
    return f"{scheme}://{user}{url['rest'].rstrip('/')}"


def _folder(given: str) -> Location:
    try:
        folder = Path(given).expanduser()
        if not folder.is_absolute():
            raise RepoError(
                f"Give the repo {given.rpartition('@')[2]!r} as a URL, such as "
                "https://github.com/team/project.git, or as a folder's full path."
            )
        if not folder.is_dir():
            raise RepoError(
                f"There is no folder {given} on the machine that runs Tailboard. Check the path, "
                "or give the repo's URL if its folder is on another machine."
            )
    except (OSError, RuntimeError) as error:
        raise RepoError(f"The repo {given} cannot be read: {error}.") from None
    try:
        if git(folder, "rev-parse", "--is-inside-work-tree").strip() != b"true":
            return Location(text(git(folder, "rev-parse", "--absolute-git-dir")).rstrip("\n"))
        answer = text(git(folder, "rev-parse", "--show-toplevel", "--show-prefix"))
    except RepoError as error:
        raise RepoError(f"{given} cannot be read as a git repository; {error}") from None
    top, prefix, *_ = answer.split("\n")
    return Location(top, prefix=prefix)
