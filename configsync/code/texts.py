"""Turns two versions of a file into text that is safe to store and to show."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from configsync.code.models import FileChange
from configsync.comparison.masking import masked_lines
from configsync.comparison.rules import Rules
from configsync.formats import InvalidConfig, parse
from runs.config_names import Format, format_of
from runs.secrets import is_secret_name
from runs.text import sanitize

MAX_FILES = 50
MAX_FILE_BYTES = 256 << 10
MAX_TOTAL_BYTES = 1 << 20

TOO_LONG = "The diff is too long to show this file too."
_MAY_BE_SECRET = "The file may hold secrets, so it is left out."
_CREDENTIAL_FILE = re.compile(
    r"(?i)\.env.*|.*\.env|env\.\w+(?<!\.py)|[._]netrc|\.(?:npmrc|pypirc|pgpass|htpasswd|s3cfg|boto)"
    r"|id_(?:rsa|dsa|ecdsa|ed25519).*|.*\.(?:pem|key|p12|pfx|jks|keystore|tfvars|tfstate)"
    r"|\.(?:ssh|aws|kube|docker|gnupg)|kubeconfig|kaggle\.json|rclone\.conf|service[-_]account.*"
)


def may_hold_secrets(path: str) -> bool:
    return any(
        _CREDENTIAL_FILE.fullmatch(part) or is_secret_name(part.rsplit(".", 1)[0] or part)
        for part in path.split("/")
    )


def is_config(path: str) -> bool:
    """A Python file can be a config too, but its name does not show that."""
    return format_of(path) not in (None, Format.PYTHON)


@dataclass
class TextReader:
    """Masks files until their total size reaches the limit."""

    rules: Rules
    mask: Callable[[str], str]
    room_bytes: int = MAX_TOTAL_BYTES

    def refusal(self, path: str, size_bytes: int) -> str:
        """Why a file should not even be read. Empty if it may be."""
        if may_hold_secrets(path):
            return _MAY_BE_SECRET
        if size_bytes > MAX_FILE_BYTES:
            return "The file is too large to show."
        return TOO_LONG if self.room_bytes <= 0 else ""

    def change(self, path: str, before: bytes | None, after: bytes | None) -> FileChange:
        versions = [each for each in (before, after) if each is not None]
        if refusal := self.refusal(path, max(map(len, versions), default=0)):
            return FileChange(path, omitted=refusal)
        if any(b"\0" in each for each in versions):
            return FileChange(path, omitted="The file is not text.")
        self.room_bytes -= sum(map(len, versions))
        try:
            texts = self._config_texts(path, versions) if is_config(path) else None
        except InvalidConfig:
            return FileChange(path, omitted="The file cannot be parsed, so secrets could show.")
        texts = texts or [each.decode(errors="replace").replace("\r\n", "\n") for each in versions]
        masked = [self.mask(sanitize(text)) for text in texts]
        return FileChange(
            path, None if before is None else masked[0], None if after is None else masked[-1]
        )

    def _config_texts(self, path: str, versions: list[bytes]) -> list[str]:
        """The rules can make a key secret, and only parsing shows where its value stands."""
        documents = [parse(each, path) if each.strip() else None for each in versions]
        return ["\n".join(lines) for lines in masked_lines(documents, self.rules)]
