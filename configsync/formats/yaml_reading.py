"""YAML, from the parser's events. Nothing is constructed, so a tag is only ever text."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import regex
import yaml

from configsync.formats.errors import MAX_BYTES, MAX_DEPTH, TOO_DEEP, Malformed
from configsync.formats.scalars import yaml_plain
from configsync.formats.stray_bytes import has_stray_bytes
from configsync.formats.tree import TAG_KEY, Kind, Member, Node, Style, scalar_node
from configsync.formats.values import Format, Value, scalar

# Aliases may add as much again as a file can hold. A node counts as 16 bytes, plus its text.
_MAX_EXPANSION = MAX_BYTES
_NODE_WEIGHT = 16

_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_STANDARD = "tag:yaml.org,2002:"
_PLAIN_TABLES = {
    "",
    "!",
    "!!map",
    "!!python/dict",
    "!!python/object:argparse.Namespace",
    "!!python/object:types.SimpleNamespace",
}
_ORDERED_DICT = "!!python/object/apply:collections.OrderedDict"
_TYPES = {"!!int": int, "!!bool": bool, "!!null": type(None)}

# The parser takes no lone surrogate, so it sees each stray byte as a private-use character.
_HIDE_STRAY_BYTES = {0xDC00 + byte: 0x10FE00 + byte for byte in range(0x80, 0x100)}
_RESTORE_STRAY_BYTES = {hidden: stray for stray, hidden in _HIDE_STRAY_BYTES.items()}

_BEFORE_DASH = regex.compile(r"(?:\s++|#[^\r\n]*+|[&!]\S*+)*+")
_COLON = re.compile(r"\s*:")
_ANCHOR = regex.compile(r"^(!\S*\s+)?&\S+\s*")
_TAG = regex.compile(r"![^\s]*")


def read_yaml(text: str, plain: Callable[[str], Value] = yaml_plain) -> Node:
    try:
        return _Reader(text, plain).document()
    except yaml.MarkedYAMLError as error:
        # Without libyaml, the message quotes the character that it stopped at.
        problem = regex.sub(
            r"(?<=character) '.*'|, but found .*", "", error.problem or "bad syntax"
        )
        mark = error.problem_mark
        if "nesting depth" in problem:
            problem = TOO_DEEP
        if mark and text.startswith("\t", mark.index):
            problem = "YAML indents with spaces, and this is a tab"
        raise Malformed(problem, min(mark.index, len(text)) if mark else None) from None
    except (yaml.YAMLError, UnicodeError):
        bad = yaml.reader.Reader.NON_PRINTABLE.search(text.translate(_HIDE_STRAY_BYTES))
        raise Malformed("YAML allows no control characters", bad and bad.start()) from None


class _Reader:
    def __init__(self, text: str, plain: Callable[[str], Value]) -> None:
        self.text = text
        self.plain = plain
        self.events: Iterator[Any] = _events(text)
        # Each anchor's node, with its weight and height once its own aliases are expanded.
        self.anchors: dict[str, tuple[Node, int, int]] = {}
        self.weight = 0
        self.expansion = 0
        self.deepest = 0

    def document(self) -> Node:
        next(self.events)
        if isinstance(next(self.events), yaml.StreamEndEvent):
            return Node(Kind.TABLE, 0, 0, Style.BLOCK)
        root = self.node(next(self.events), 0)
        next(self.events)
        after = next(self.events)
        if not isinstance(after, yaml.StreamEndEvent):
            raise Malformed("it holds a second YAML document", _span(after)[0])
        return Node(Kind.TABLE, 0, 0, Style.BLOCK) if root.start == root.end else root

    def node(self, event: Any, depth: int) -> Node:
        if (text := self.bare_text(event, depth)) is not None:
            return scalar_node(event.start_mark.index, event.end_mark.index, self.plain(text))
        start, end = _span(event)
        if isinstance(event, yaml.AliasEvent):
            return self.alias(str(event.anchor), start, end, depth)
        if depth > MAX_DEPTH:
            raise Malformed(TOO_DEEP, start)
        weight_before, deepest_before = self.weight, self.deepest
        self.weight += _NODE_WEIGHT
        self.deepest = depth
        tag = event.tag.replace(_STANDARD, "!!", 1) if event.tag else ""
        if isinstance(event, yaml.ScalarEvent):
            self.weight += end - start
            node = self.scalar(event, tag, start, end)
        else:
            style = Style.INLINE if event.flow_style else Style.BLOCK
            if isinstance(event, yaml.SequenceStartEvent):
                node = self.sequence(Node(Kind.LIST, start, start, style), tag, depth)
            else:
                node = self.mapping(Node(Kind.TABLE, start, start, style), tag, depth)
        if event.anchor:
            node.anchor = event.anchor
            self.anchors[node.anchor] = (node, self.weight - weight_before, self.deepest - depth)
        self.deepest = max(self.deepest, deepest_before)
        return node

    def bare_text(self, event: Any, depth: int) -> str | None:
        """The text of a scalar without anchor, tag, quotes or line break. Nearly all are so."""
        is_scalar = type(event) is yaml.ScalarEvent
        if not is_scalar or event.style or depth > MAX_DEPTH:
            return None
        text: str = event.value
        if self.text[event.start_mark.index : event.end_mark.index] != text:
            return None
        self.weight += _NODE_WEIGHT + len(text)
        if depth > self.deepest:
            self.deepest = depth
        return text

    def alias(self, anchor: str, start: int, end: int, depth: int) -> Node:
        if anchor not in self.anchors:
            raise Malformed("an alias has no anchor before it, or refers to itself", start)
        target, weight, height = self.anchors[anchor]
        self.weight += weight
        self.expansion += weight
        self.deepest = max(self.deepest, depth + height)
        if self.expansion > _MAX_EXPANSION:
            raise Malformed(f"its aliases expand to more than {MAX_BYTES >> 20} MiB", start)
        if self.deepest > MAX_DEPTH:
            raise Malformed(TOO_DEEP, start)
        return Node(target.kind, start, end, alias_of=target)

    def scalar(self, event: Any, tag: str, start: int, end: int) -> Node:
        written = self.text[start:end].rstrip(" \t\r\n")
        text = _ANCHOR.sub(r"\1", written).rstrip() if event.anchor else written
        if tag:
            value = _tagged(tag, event.value, text)
        elif event.style or text != event.value:
            value = scalar(text, event.value, Format.YAML)
        else:
            value = self.plain(text)
        return scalar_node(start, start + len(written), value)

    def sequence(self, node: Node, tag: str, depth: int) -> Node:
        while not isinstance(event := next(self.events), yaml.SequenceEndEvent):
            item = self.node(event, depth + 1)
            gap = _BEFORE_DASH.match(self.text, node.end)
            node.append(gap.end() if gap and node.style is Style.BLOCK else item.start, item)
            node.end = item.end
        if node.style is Style.INLINE:
            node.end = _span(event)[1]
        if tag == "!!python/tuple":
            node.is_tuple = True
        elif tag == _ORDERED_DICT and (table := self.ordered_dict(node)):
            return table
        elif tag not in ("!", "!!seq", "!!python/list"):
            node.tag = tag
        return node

    def mapping(self, node: Node, tag: str, depth: int) -> Node:
        merged: dict[str, Member] = {}
        text, events, inner = self.text, self.events, depth + 1
        while type(event := next(events)) is not yaml.MappingEndEvent:
            if (name := self.bare_text(event, inner)) is None:
                key = self.node(event, inner)
                name, start, end = self.name(key), key.start, key.end
            else:
                start, end = event.start_mark.index, event.end_mark.index
            value = self.node(next(events), inner)
            if text.startswith(":", end):
                node.add(name, start, value, end + 1)
            else:
                colon = _COLON.match(text, end)
                node.add(name, start, value, colon.end() if colon else end)
            node.end = value.end if value.end > end else end
            if name == "<<" == text[start:end]:
                del node.by_name[name]
                merged |= _merged(value)
        if merged:
            node.by_name = merged | node.by_name
        if node.style is Style.INLINE:
            node.end = max(node.end, _span(event)[1])
        if tag not in _PLAIN_TABLES and (found := _TAG.search(self.text, node.start)):
            tag_node = scalar_node(*found.span(), scalar(found.group(), tag, Format.YAML))
            node.by_name[TAG_KEY] = Member(TAG_KEY, found.start(), tag_node)
        return node

    def ordered_dict(self, call: Node) -> Node | None:
        if len(call.members) != 1 or call.members[0].node.kind is not Kind.LIST:
            return None
        pairs = call.members[0].node
        table = Node(Kind.TABLE, call.start, call.end, call.style, pairs=pairs)
        for pair in pairs.members:
            if pair.node.kind is not Kind.LIST or len(pair.node.members) != 2:
                return None
            key, value = pair.node.members
            table.add(self.name(key.node), pair.start, value.node, value.value_start)
        return table

    def name(self, key: Node) -> str:
        key = key.resolved
        if key.scalar and key.scalar.is_string:
            return str(key.scalar.data)
        return key.scalar.text if key.scalar else " ".join(self.text[key.start : key.end].split())


def _events(text: str) -> Iterator[Any]:
    if not has_stray_bytes(text):
        return iter(_LOADER(text).get_event, None)
    return map(_with_stray_bytes, _events(text.translate(_HIDE_STRAY_BYTES)))


def _with_stray_bytes(event: Any) -> Any:
    if isinstance(event, yaml.ScalarEvent):
        event.value = event.value.translate(_RESTORE_STRAY_BYTES)
    return event


def _span(event: Any) -> tuple[int, int]:
    return event.start_mark.index, event.end_mark.index


def _merged(value: Node) -> dict[str, Member]:
    """Of several merged tables, the first to have a key gives it."""
    source = value.resolved
    tables = [item.node.resolved for item in source.members] if source.kind is Kind.LIST else None
    merged: dict[str, Member] = {}
    for table in [source] if tables is None else tables:
        if table.kind is not Kind.TABLE:
            raise Malformed("only tables can be merged with <<", value.start)
        for name, member in table.by_name.items():
            if name != TAG_KEY:
                merged.setdefault(name, replace(member, merged=True))
    return merged


def _tagged(tag: str, content: str, text: str) -> Value:
    string = scalar(text, content, Format.YAML)
    if tag in ("!", "!!str", "!!python/str", "!!python/unicode"):
        return string
    plain = yaml_plain(content)
    if tag == "!!float" and plain.is_number and abs(plain.data) < 2**1023:
        return scalar(text, float(plain.data), Format.YAML)
    if type(plain.data) is _TYPES.get(tag) or (tag == "!!float" and plain.is_number):
        return scalar(text, plain.data, Format.YAML)
    return replace(string, meaning=f"{tag} {string.meaning}", tag=tag)
