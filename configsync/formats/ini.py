"""INI, as configparser reads it, except that case is kept and `%` is only a character."""

from collections.abc import Iterator, Mapping, Sequence

import regex

from configsync.formats.editor import Editor, span_of
from configsync.formats.errors import Malformed
from configsync.formats.keys import Path, Place, key_of
from configsync.formats.literals import literal
from configsync.formats.spelling import Unwritable, quote
from configsync.formats.splices import Splice
from configsync.formats.tree import Kind, Member, Node, Style
from configsync.formats.untyped_spelling import spell_untyped
from configsync.formats.values import Format, Value

_LINE = regex.compile(r"([ \t]*+)([^\r\n]*+)(?:\r\n|\r|\n|\Z)")
_HEADER = regex.compile(r"\[([^\]]++)\][ \t]*+(?:[#;].*)?")
_OPTION = regex.compile(r"([^=:\[][^=:]*+)[=:]")
_QUOTED_OR_COMMENT = regex.compile(
    r"""(?<![^\s\[({,:])(?:"(?:[^"\\]++|\\.){0,1000}+"|'[^']{0,1000}+')"""
    r"""|(?P<comment>(?<=[ \t])#)"""
)
_ASSIGNMENT = regex.compile(r"[^=:]*?([ \t]*[=:][ \t]?)")


def read_ini(text: str) -> Node:
    root = section = Node(Kind.TABLE, 0, 0, Style.BLOCK)
    # Each option's lines. A line that is indented more than its option continues it.
    options: dict[Node, list[str]] = {}
    node, option_indent = None, 0
    for line in _LINE.finditer(text):
        indent, content, start = len(line[1]), line[2].rstrip(), line.start(2)
        if not content or content[0] in "#;":
            continue
        if node and indent > option_indent:
            options[node].append(_uncommented(content))
            node.end = section.end = start + len(options[node][-1])
        elif header := _HEADER.fullmatch(content):
            section, node = _section(root, header[1].strip(), start), None
        elif option := _OPTION.match(content):
            rest = _uncommented(content[option.end() :])
            end = start + option.end() + len(rest)
            node, option_indent = Node(Kind.SCALAR, end - len(rest.lstrip()), end), indent
            options[node] = [rest.lstrip()]
            section.add(option[1].rstrip(), start, node)
            section.end = end
        else:
            raise Malformed("this is neither a [section] nor a `key = value` line", start)
    for node, lines in options.items():
        node.scalar = literal("\n".join(lines).strip(), Format.INI)
    return root


def _section(root: Node, name: str, start: int) -> Node:
    """A section that is opened again goes on where it left off."""
    if name not in root.by_name:
        root.add(name, start, Node(Kind.TABLE, start, start, Style.BLOCK))
    section = root.by_name[name].node
    if section.kind is not Kind.TABLE:
        raise Malformed("a section has the name of a key above it", start)
    section.end = start
    return section


def _uncommented(text: str) -> str:
    comments = (found.start() for found in _QUOTED_OR_COMMENT.finditer(text) if found["comment"])
    return text[: next(comments, len(text))].rstrip()


def _read(text: str) -> Value:
    members = read_ini("k = " + text.replace("\n", "\n ")).members
    if len(members) != 1 or members[0].node.scalar is None:
        raise Malformed("it is not one value")
    return members[0].node.scalar


class IniEditor(Editor):
    def can_replace(self, place: Place, value: Value) -> bool:
        return place.node.kind is Kind.SCALAR and not value.fields

    def replace(self, place: Place, value: Value) -> list[Splice]:
        node = place.node
        text = self._spell(value, self.before(place.member.start))
        if node.start == node.end and self.text[node.start - 2] == " ":
            text = f" {text}"
        if not text and self.text[node.start - 1] == " ":
            return [Splice(node.start - 1, node.end)]
        return [Splice(node.start, node.end, text)]

    def add(self, table: Place, fields: Mapping[str, Value]) -> list[Splice]:
        root = [table, *table.ancestors()][-1].node
        options = [member for member in table.node.members if member.node.scalar]
        own = self._options(fields, options[-1] if options else None)
        if own and table.node is root and not options:
            raise Unwritable("an INI file keeps its keys in sections")
        end = max([root.end, *(member.node.end for member in root.members)])
        sections = list(self._sections(table.path, fields))
        return [self.lines_after(table.node.end, own), self.lines_after(end, sections)]

    def remove(self, places: Sequence[Place]) -> list[Splice]:
        """A section's header stays, since programs look sections up even when they are empty."""
        splices = []
        for place in places:
            members = place.node.members if place.node.kind is Kind.TABLE else [place.member]
            splices += [self.without_lines(span_of(member)) for member in members]
        return splices

    def _sections(self, path: Path, fields: Mapping[str, Value]) -> Iterator[str]:
        for name, value in fields.items():
            if options := self._options(value.fields, None):
                yield from ["", f"[{key_of((*path, name))}]", *options]
            yield from self._sections((*path, name), value.fields)

    def _options(self, fields: Mapping[str, Value], like: Member | None) -> list[str]:
        indent, assign = "", " = "
        if like and (found := _ASSIGNMENT.match(self.text, like.start)):
            indent, assign = self.before(like.start), found[1]
        return [
            f"{indent}{name}{assign}{self._spell(value, indent)}".rstrip()
            for name, value in fields.items()
            if not value.fields
        ]

    def _spell(self, value: Value, indent: str) -> str:
        text = spell_untyped(value, Format.INI, _read, lambda text: (text, quote(text)))
        return text.replace("\n", f"{self.newline}{indent}    ")
