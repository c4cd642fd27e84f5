"""Turns what a failed git command printed into a cause and a next step."""

import re
from enum import Enum, auto


class Cause(Enum):
    INCOMPLETE = auto()
    CHANGED_HOST_KEY = auto()
    UNKNOWN_HOST_KEY = auto()
    SSH_KEY = auto()
    SIGN_IN = auto()
    NO_SUCH_REPO = auto()
    UNKNOWN_SERVER = auto()
    NO_ANSWER = auto()
    CERTIFICATE = auto()
    NO_SSH = auto()
    NOT_A_REPO = auto()
    OTHER_OWNER = auto()
    DISK_FULL = auto()


NOT_FIXED_BY_A_NEW_COPY = set(Cause) - {Cause.INCOMPLETE, Cause.NOT_A_REPO, Cause.OTHER_OWNER}

_ACCOUNT = "the account that runs Tailboard"
# The first pattern that fits counts. Each text follows a clause such as "It cannot be fetched;".
_CAUSES = {
    Cause.INCOMPLETE: (
        r"promisor remote|lazy fetching disabled|transport '\w+' not allowed|unable to read tree",
        "it lacks some of its files, as a partial or damaged clone does. Give a whole clone",
    ),
    Cause.CHANGED_HOST_KEY: (
        r"Host key for .* has changed|REMOTE HOST IDENTIFICATION HAS CHANGED",
        "its server's SSH host key has changed. Confirm the new key with the server's owner, then "
        f"replace the old one in ~/.ssh/known_hosts of {_ACCOUNT}",
    ),
    Cause.UNKNOWN_HOST_KEY: (
        r"Host key verification failed",
        f"its server's SSH host key is not known yet. As {_ACCOUNT}, connect to the server once "
        "with ssh and accept its key, or give the repo's https:// URL",
    ),
    Cause.SSH_KEY: (
        r"Permission denied \(|Too many authentication failures",
        f"its server accepted no SSH key of {_ACCOUNT}. Give that account a key without a "
        "passphrase that may read the repo, such as a deploy key, or give the repo's https:// URL "
        "with an access token",
    ),
    Cause.SIGN_IN: (
        r"Authentication failed|could not read (Username|Password)|returned error: 40[13]",
        "it is private, or its URL is mistyped. Check the URL, and for a private repo put an "
        "access token that is valid and may read it in the URL, as in "
        "https://USER:TOKEN@server/team/project.git",
    ),
    Cause.NO_SUCH_REPO: (
        r"repository .*not found|does not appear to be a git repository|is this a git repository"
        r"|repository not exported|could not be found|unable to update url base from redirection",
        "there is no repo at that address, or none that these credentials may see. Compare the "
        "URL with the one that you clone from",
    ),
    Cause.UNKNOWN_SERVER: (
        r"Could not resolve host|unable to look up",
        "its server's name is not known. Check the spelling, and that the machine that runs "
        "Tailboard is on the server's network",
    ),
    Cause.NO_ANSWER: (
        r"Failed to connect|Connection (refused|timed out)|No route to host|Network is unreachable",
        "its server does not answer. Check the address and port, and that no firewall or VPN is "
        "in the way",
    ),
    Cause.CERTIFICATE: (
        r"SSL certificate|certificate verif|certificate subject name",
        "its server's TLS certificate is not trusted. Check the server's name, and add the "
        "certificate's authority to those of the machine that runs Tailboard",
    ),
    Cause.NO_SSH: (
        r"cannot run ssh",
        "ssh is not installed on the machine that runs Tailboard. Install it, or give the repo's "
        "https:// URL",
    ),
    Cause.NOT_A_REPO: (
        r"not a git repository",
        "the folder is not part of a clone. Give the folder that holds .git, or the repo's URL",
    ),
    Cause.OTHER_OWNER: (
        r"dubious ownership|unsafe repository",
        f"the folder belongs to another user. Add it to safe.directory in the git config of "
        f"{_ACCOUNT}, or give the repo's URL",
    ),
    Cause.DISK_FULL: (
        r"No space left on device|Disk quota exceeded",
        "the disk of Tailboard's data folder is full. Free some space on it",
    ),
}
_CREDENTIALS = re.compile(r"(?<=://)[^/\s]*@|\?[^\s']+")


def explain(stderr: str, secret: str = "") -> tuple[str, Cause | None]:
    """The message, and the cause if it is a known one. Git's own words come last."""
    stderr = _CREDENTIALS.sub("", stderr)
    lines = [line.strip() for line in stderr.splitlines()]
    for cause, (pattern, advice) in _CAUSES.items():
        if line := next((each for each in lines if re.search(pattern, each, re.IGNORECASE)), None):
            return f"{advice}. Git says: {_quoted([line.strip('@ ')], secret)}.", cause
    # The first lines name the cause, and later ones give general advice.
    lines = [line for line in lines if line and not line.startswith(("hint:", "Warning:"))]
    last = next((n for n, line in enumerate(lines) if line.startswith("fatal:")), 0)
    return f"git says: {_quoted(lines[: last + 1], secret)}.", None


def _quoted(lines: list[str], secret: str) -> str:
    quote = " ".join(line.removeprefix("fatal: ") for line in lines)
    # A server's own message may repeat the token.
    if secret:
        quote = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", "…", quote)
    return quote[:500].rstrip(".")
