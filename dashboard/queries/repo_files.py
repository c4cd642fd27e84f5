"""Browsing repos, for the watch form's repo picker. Only names are shown, never contents."""

import posixpath
from dataclasses import dataclass, field
from pathlib import Path

from configsync.models import Repo
from configsync.repos.cache import open_repo
from configsync.repos.locations import checked_line, locate
from configsync.sources.setup import known_repo
from dashboard.queries.host_files import MAX_LISTED, start_folder
from runs.accounts.models import User
from runs.config_names import may_be_config
from runs.errors import Forbidden, NotFound
from runs.hosts.connections import connect, release_database
from runs.hosts.models import Host
from runs.text import sanitize

# A fetch is reused for this long, so that opening each folder does not fetch again.
_FETCH_SECONDS = 60


@dataclass(frozen=True, slots=True)
class RepoEntry:
    name: str
    path: str
    # One of `repo`, `folder`, `config` and `file`.
    kind: str


@dataclass(frozen=True, slots=True)
class RepoListing:
    """The repos that are known, a folder on the server, or a folder in one repo."""

    # A repo's top folder, or its URL without credentials. Empty outside a repo.
    repo: str = ""
    path: str = ""
    # None at the top.
    parent: str | None = None
    entries: list[RepoEntry] = field(default_factory=list)
    more_entries: int = 0


def browse(*, repo: str = "", path: str = "", ref: str = "", actor: User) -> RepoListing:
    """List a folder in `repo`. With no repo, list `path` on the server, or else the known repos."""
    if repo := repo.strip():
        return _committed_files(repo, path, ref.strip() or "HEAD", actor)
    if path:
        return _server_folders(path, actor)
    locations = (
        Repo.objects.filter(host=None).order_by("location").values_list("location", flat=True)
    )
    return _listing("", "", None, [RepoEntry(each, each, "repo") for each in locations])


def _listing(repo: str, path: str, parent: str | None, entries: list[RepoEntry]) -> RepoListing:
    more = max(len(entries) - MAX_LISTED, 0)
    return RepoListing(repo, path, parent, entries[:MAX_LISTED], more)


def _server_folders(path: str, actor: User) -> RepoListing:
    if not actor.is_admin:
        raise Forbidden("Only an admin can browse the folders of the machine that runs Tailboard.")
    host = Host.objects.local()
    with connect(host) as files:
        path = files.resolve(start_folder(host) if path == "~" else sanitize(path))
        names = [entry.name for entry in files.entries(path) if entry.is_dir]
    folders = [Path(path, name) for name in sorted(names, key=lambda name: name.startswith("."))]
    entries = [
        RepoEntry(folder.name, str(folder), "repo" if _is_repo(folder) else "folder")
        for folder in folders
    ]
    return _listing("", path, posixpath.dirname(path) if path != "/" else None, entries)


def _is_repo(folder: Path) -> bool:
    """A clone or a bare repo, recognised without starting git for every folder in a list."""
    try:
        return (folder / ".git").exists() or all((folder / n).exists() for n in ("HEAD", "objects"))
    except OSError:
        return False


def _allowed_repo(given: str, actor: User) -> Repo:
    if actor.is_admin:
        return known_repo(locate(given), actor)
    # Look it up by name only, because git's answer would reveal what else is on the disk.
    if repo := Repo.objects.filter(location=sanitize(given), host=None).first():
        return repo
    raise Forbidden("Only an admin can add a repo. Pick one of those that are already added.")


def _committed_files(given: str, path: str, ref: str, actor: User) -> RepoListing:
    repo = _allowed_repo(given, actor)
    folder = posixpath.normpath("/" + checked_line(path, "path").lstrip("/")).lstrip("/")
    release_database()
    reader = open_repo(repo, max_age_seconds=_FETCH_SECONDS)
    commit = reader.commit(checked_line(ref, "ref"))
    prefix = folder and f"{folder}/"
    kinds = {}
    for file in reader.paths_under(commit, prefix):
        name, below, _ = file.removeprefix(prefix).partition("/")
        kinds[name] = "folder" if below else _kind_of_file(file)
    if folder and not kinds:
        raise NotFound(f"The repo {repo.location} has no folder {folder} at {ref}.")
    order = ["config", "folder", "file"]
    entries = [RepoEntry(name, prefix + name, kind) for name, kind in kinds.items()]
    entries.sort(key=lambda entry: (entry.name.startswith("."), order.index(entry.kind)))
    return _listing(repo.location, folder, posixpath.dirname(folder) if folder else None, entries)


def _kind_of_file(path: str) -> str:
    return "config" if may_be_config(path) and not path.endswith("tailboard.toml") else "file"
