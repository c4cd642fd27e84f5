"""An `ssh` line as providers print it. It is parsed, and never run."""

import getopt
import re
import shlex
from dataclasses import dataclass
from pathlib import PurePath

from runs.errors import TailboardError

_FLAGS = "46AaCfGgKkMNnqsTtVvXxYyB:b:c:D:E:e:F:I:i:J:L:l:m:O:o:P:p:Q:R:S:W:w:"
_FLAG_OPTIONS = {
    "-i": "IdentityFile",
    "-J": "ProxyJump",
    "-l": "User",
    "-p": "Port",
    "-S": "ControlPath",
}
_OPTION_FLAGS = {option: flag for flag, option in _FLAG_OPTIONS.items()}
# Forwarding, terminals and verbosity mean nothing to a file transfer.
_IGNORED_FLAGS = set("46AaCfgKkMNnqTtvXxYycDeLmR")
_KEPT = {
    option.lower(): option
    for option in (
        *_FLAG_OPTIONS.values(),
        *("CertificateFile", "HostKeyAlias", "HostName"),
        *("IdentitiesOnly", "IdentityAgent", "UserKnownHostsFile"),
    )
}
_IGNORED = re.compile(
    "addkeystoagent|addressfamily|batchmode|checkhostip|ciphers|compression|connect.*"
    "|control(master|persist)|.*forward.*|globalknownhostsfile|gssapi.*|.*algorithms|loglevel|macs"
    "|.*authentications?|requesttty|se(nd|t)env|serveralive.*|stricthostkeychecking|tcpkeepalive"
    "|updatehostkeys|usekeychain"
)
_RUNS_LOCALLY = re.compile(
    "-F|-I|include|match|(proxy|local|permitlocal|knownhosts)command|.*provider|xauthlocation"
)
# These reach `ssh` and its `%h` and `%r`, so none may look like an option or hold shell syntax.
_ADDRESS = r"(?:[A-Za-z0-9_][A-Za-z0-9_.+-]*|[0-9A-Fa-f]*:[0-9A-Fa-f.]*:[0-9A-Fa-f:.]*)"
_USER = r"[A-Za-z0-9_][A-Za-z0-9_.@+=-]*"
_DESTINATION = re.compile(
    rf"(?:ssh://)?(?:(?P<user>{_USER})@)?"
    rf"(?:\[(?P<bracketed>{_ADDRESS})\]|(?P<address>{_ADDRESS}))(?::(?P<port>[0-9]+))?"
)
_VALUES = {"User": _USER, "HostName": _ADDRESS, "HostKeyAlias": _ADDRESS, "Port": "[0-9]{1,5}"}


@dataclass(frozen=True, slots=True)
class SshLine:
    # An address, or an alias from the SSH config.
    host: str
    options: tuple[tuple[str, str], ...] = ()

    def values(self, option: str) -> list[str]:
        return [value for name, value in self.options if name == option]

    def arguments(self) -> list[str]:
        """The options, as `ssh` takes them."""
        words = []
        for name, value in self.options:
            if name in _OPTION_FLAGS:
                words += [_OPTION_FLAGS[name], value]
            else:
                words += ["-o", f'{name}="{value}"' if " " in value else f"{name}={value}"]
        return words

    def __str__(self) -> str:
        users = self.values("User")
        others = SshLine(self.host, tuple(pair for pair in self.options if pair[0] != "User"))
        destination = f"{users[0]}@{self.host}" if users else self.host
        return shlex.join(["ssh", *others.arguments(), destination])


def parse(text: str) -> SshLine:
    words = split_words(text)
    if words and PurePath(words[0]).name in ("ssh", "ssh.exe"):
        del words[0]
    try:
        flags, rest = getopt.gnu_getopt(words, _FLAGS)
    except getopt.GetoptError as error:
        raise TailboardError(f"The ssh line cannot be read: {error}.") from None
    options = [option for flag, value in flags if (option := _option(flag, value))]
    if not rest:
        raise TailboardError("The ssh line names no host: write it as `ssh -p PORT USER@ADDRESS`.")
    if len(rest) > 1:
        raise TailboardError(
            f"The ssh line has more words after its host {rest[0]!r}: "
            f"remove {shlex.join(rest[1:])!r}."
        )
    destination = parse_destination(rest[0])
    return SshLine(destination.host, (*options, *destination.options))


def parse_destination(text: str) -> SshLine:
    """`[user@]address[:port]`, as in a line or a list of jump hosts."""
    match = _DESTINATION.fullmatch(text)
    if not match:
        raise TailboardError(f"{text!r} is not an address or an alias from the SSH config.")
    given = (("User", match["user"]), ("Port", match["port"]))
    options = tuple(_checked(name, value) for name, value in given if value)
    return SshLine(match["bracketed"] or match["address"], options)


def split_words(text: str) -> list[str]:
    """The words of a pasted command."""
    # Web pages and chat tools add prompts, backticks, typographic quotes and special spaces.
    text = text.translate(str.maketrans("\xa0“”‘’–", " \"\"''-", "\u200b\ufeff"))
    text = re.sub(r"\\\r?\n", " ", text).strip().strip("`").removeprefix("$ ")
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise TailboardError(f"The line cannot be read: {str(error).lower()}.") from None
    if not all(word.isprintable() for word in words):
        raise TailboardError("The line holds a control character: type it again.")
    return words


def _option(flag: str, value: str) -> tuple[str, str] | None:
    if flag in _FLAG_OPTIONS:
        return _checked(_FLAG_OPTIONS[flag], value)
    if flag[1] in _IGNORED_FLAGS:
        return None
    name = key = flag
    if flag == "-o":
        name, value = [*re.split(r"\s*=\s*|\s+", value.strip(), maxsplit=1), ""][:2]
        key = name.lower()
    if key in _KEPT:
        return _checked(_KEPT[key], value.strip('"'))
    if _RUNS_LOCALLY.fullmatch(key):
        raise TailboardError(
            f"{name} can run commands on Tailboard's machine, so an ssh line may not have it: "
            "put it under an alias in ~/.ssh/config, and give that alias."
        )
    if not _IGNORED.fullmatch(key):
        raise TailboardError(f"Tailboard does not support the ssh option {name}: remove it.")
    return None


def _checked(name: str, value: str) -> tuple[str, str]:
    valid = re.fullmatch(_VALUES.get(name, r'[^"]+'), value)
    if not valid or (name == "Port" and not 0 < int(value) < 65536):
        raise TailboardError(f"{value!r} is not a valid {name} for ssh.")
    if name == "ProxyJump":
        for jump in value.split(","):
            parse_destination(jump)
    return name, value
