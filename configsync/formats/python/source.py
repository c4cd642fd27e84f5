"""Python's syntax tree of a text, with positions in characters."""

import ast
import re
import warnings
from bisect import bisect_left
from itertools import accumulate

from configsync.formats.errors import TOO_DEEP, Malformed
from configsync.formats.splices import Span

# A syntax tree takes several hundred times as much memory as its text.
MAX_CHARACTERS = 1 << 20

_FILENAME = "<config>"
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n|\Z)")
# Python's parser refuses the surrogates that stand for stray bytes. It gets private characters.
_HIDE_STRAY_BYTES = {0xDC00 + byte: 0x10FF00 + byte for byte in range(0x80, 0x100)}
_RESTORE_STRAY_BYTES = {hidden: stray for stray, hidden in _HIDE_STRAY_BYTES.items()}

# Such as for "\d" in a string. They are about the user's file, and not about Tailboard.
warnings.filterwarnings("ignore", module=_FILENAME)

Located = ast.expr | ast.stmt | ast.keyword


def check_length(text: str) -> None:
    if len(text) > MAX_CHARACTERS:
        raise Malformed(f"it is larger than this format's limit of {MAX_CHARACTERS >> 20} MiB")


def with_stray_bytes(text: str) -> str:
    """Text from the syntax tree, as the file has it."""
    return text if text.isascii() else text.translate(_RESTORE_STRAY_BYTES)


class Source:
    """`code` stands for the part of `text` from `start`, with each value at its position."""

    def __init__(self, text: str, code: str | None = None, start: int = 0) -> None:
        self.text = text
        code = (text if code is None else code).translate(_HIDE_STRAY_BYTES)
        self._lines = _LINE.findall(code)
        self._starts = list(accumulate(map(len, self._lines), initial=start))
        self._byte_offsets: dict[int, list[int]] = {}
        try:
            self.tree = ast.parse(code, _FILENAME)
            # Some errors, such as a repeated keyword, show only when compiling. Nothing is run.
            compile(code, _FILENAME, "exec", dont_inherit=True)
        except SyntaxError as error:
            line = min(error.lineno or 1, len(self._lines)) - 1
            column = min(max(error.offset or 1, 1) - 1, len(self._lines[line]))
            raise Malformed(error.msg.rstrip("."), self._starts[line] + column) from None
        except (RecursionError, MemoryError):
            raise Malformed(TOO_DEEP) from None

    def span(self, node: Located) -> Span:
        end = self._position(node.end_lineno or node.lineno, node.end_col_offset or 0)
        return self._position(node.lineno, node.col_offset), end

    def written(self, node: Located) -> str:
        start, end = self.span(node)
        return self.text[start:end]

    def _position(self, line_number: int, byte_offset: int) -> int:
        start, line = self._starts[line_number - 1], self._lines[line_number - 1]
        if line.isascii():
            return start + byte_offset
        if line_number not in self._byte_offsets:
            sizes = (len(character.encode()) for character in line)
            self._byte_offsets[line_number] = list(accumulate(sizes, initial=0))
        return start + bisect_left(self._byte_offsets[line_number], byte_offset)
