"""Reads the commits of a clone that lies on a run's host."""

from pathlib import Path

from configsync.models import Repo
from configsync.repos.git import RepoError, text
from configsync.repos.reader import RepoReader
from runs.accounts.models import User
from runs.hosts import grants
from runs.hosts.connections import connect
from runs.hosts.models import Host
from runs.remote.files import Files
from runs.remote.git import CloneError, HostGit, find_clone
from runs.remote.restricted import Folders


class CloneReader(RepoReader):
    """It has no working tree, since the working tree's config is the run's live config."""

    def __init__(self, files: Files, folder: str, name: str, *, within: Folders = ()) -> None:
        super().__init__(Path(folder), name)
        self._host_git = HostGit(files, folder)
        self._unchecked_grant = within

    @property
    def has_working_tree(self) -> bool:
        return False

    def shallow_commits(self) -> set[str]:
        try:
            listing = self._host_git.script('cat "$(git rev-parse --git-path shallow)" || :')
        except CloneError as error:
            raise RepoError(str(error)) from None
        return set(text(listing).split())

    def _unreadable(self, cause: RepoError) -> RepoError:
        return cause

    def _git(self, arguments: tuple[str, ...], stdin: bytes) -> bytes | RepoError:
        git = self._host_git
        try:
            if self._unchecked_grant:
                find_clone(git.files, git.folder, within=self._unchecked_grant)
                self._unchecked_grant = ()
            if arguments[0] == "cat-file" and not stdin:
                return b""
            return git.output(*arguments, lines=text(stdin).split("\n")[:-1])
        except CloneError as error:
            return RepoError(str(error))


def reader_for(repo: Repo, files: Files) -> CloneReader:
    return CloneReader(files, repo.folder, repo.location, within=repo.granted_folders)


def clone_on(host: Host, folder: str, actor: User | None) -> Repo:
    """The clone that holds the folder. It comes back unsaved if it is new or newly restricted."""
    with connect(host) as files:
        folder = files.resolve(folder)
        within = list(grants.check_on_host(actor, host, files, [folder]).values()) if actor else []
        root = find_clone(files, folder, within=within).root
    location = f"{root} on {host.name}"
    known = Repo.objects.filter(host=host, folder=root).first()
    allowed = sorted({*within, *(known.granted_folders if known else ())})
    if known and known.granted_folders == allowed:
        return known
    return Repo(location=location, host=host, folder=root, granted_folders=allowed)
