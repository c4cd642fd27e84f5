"""Reads one Python expression: a literal by its meaning, and anything else as it is written."""

import ast
import math
from collections.abc import Collection

import regex

from configsync.formats.errors import MAX_DEPTH, TOO_DEEP, Malformed
from configsync.formats.python.nodes import PythonNode
from configsync.formats.python.source import Located, Source, with_stray_bytes
from configsync.formats.scalars import number
from configsync.formats.splices import Span
from configsync.formats.tree import Kind, value_at
from configsync.formats.values import Format, Value, code, scalar

# Called with keywords, or with one dict, each of these only holds what it is given.
_TABLE_MAKERS = frozenset(
    {"dict", "OrderedDict", "Namespace", "SimpleNamespace", "Munch", "Box", "Dict"}
    | {"ConfigDict", "FrozenConfigDict", "EasyDict", "edict", "AttrDict", "CfgNode", "CN"}
)
_NOT_FINITE = {"inf": math.inf, "infinity": math.inf, "nan": math.nan}
_GAP = r"(?:\s++|#[^\r\n]*+)*+"
_OPENING = regex.compile(rf"(?:{_GAP}\))*+{_GAP}\(")
_CLOSING = regex.compile(rf"(?:{_GAP}\))*+")
_BEFORE_ITEM = regex.compile(rf"{_GAP},?{_GAP}")


class ExpressionReader:
    def __init__(self, source: Source, format: Format, table_makers: Collection[str] = ()) -> None:
        """`table_makers` are the file's own functions that only turn keywords into a table."""
        self.source = source
        self.format = format
        self._table_makers = _TABLE_MAKERS.union(table_makers)
        # Every name that the code so far has mentioned.
        self.mentioned: set[str] = set()

    def read(self, expression: ast.expr, depth: int = 0) -> PythonNode:
        span = self.source.span(expression)
        if depth > MAX_DEPTH:
            raise Malformed(TOO_DEEP, span[0])
        if isinstance(expression, ast.List | ast.Tuple):
            return self._list(expression, depth)
        if isinstance(expression, ast.Dict) and _has_plain_keys(expression):
            return self._dict(expression, depth)
        is_maker = isinstance(expression, ast.Call) and self._makes_table(expression.func)
        if isinstance(expression, ast.Call) and is_maker:
            return self.arguments(expression, depth) or self.as_written(expression)
        if value := self._literal(expression):
            return PythonNode(Kind.SCALAR, *span, scalar=value)
        return self.as_written(expression)

    def as_written(self, part: Located) -> PythonNode:
        """Spacing, comments and the kind of quotes make no difference."""
        self.mention(part)
        written, normalized = self.source.written(part), with_stray_bytes(ast.unparse(part))
        # On one line, it can be copied into another file without the parentheses around it.
        text = normalized if "\n" in written or "\r" in written else written
        value = code(text, normalized, self.format)
        return PythonNode(Kind.SCALAR, *self.source.span(part), scalar=value)

    def mention(self, part: ast.AST) -> None:
        for inner in ast.walk(part):
            if isinstance(inner, ast.Name):
                self.mentioned.add(inner.id)
            elif isinstance(inner, ast.Attribute):
                self.mentioned.add(inner.attr)
            elif isinstance(inner, ast.Constant) and isinstance(inner.value, str):
                self.mentioned.add(inner.value)

    def arguments(self, call: ast.Call, depth: int = 0) -> PythonNode | None:
        """A call's arguments as a table, if they are keywords or one table."""
        start, end = self.source.span(call)
        keywords, tables = call.keywords, call.args
        if [each.arg for each in keywords] == ["initial_dictionary"] and not tables:
            keywords, tables = [], [keywords[0].value]
        if tables:
            inner = None if keywords or tables[1:] else self.read(tables[0], depth + 1)
            if inner is None or inner.kind is not Kind.TABLE:
                return None
            inner.start, inner.end = start, end
            return inner
        node = PythonNode(Kind.TABLE, start, end, is_call=True)
        # An empty `ConfigDict()` would refuse keywords.
        if keywords or ast.unparse(call.func) == "dict":
            opening = _OPENING.match(self.source.text, self.source.span(call.func)[1])
            node.brackets = (opening.end() - 1, end) if opening else None
        for each in keywords:
            self._add(node, each.arg, each.value, self.source.span(each), depth)
        return node

    def _makes_table(self, function: ast.expr) -> bool:
        if isinstance(function, ast.Attribute):
            is_create = ast.unparse(function).endswith("config_dict.create")
            return is_create or (function.attr in _TABLE_MAKERS and function.attr != "dict")
        return isinstance(function, ast.Name) and function.id in self._table_makers

    def _dict(self, table: ast.Dict, depth: int) -> PythonNode:
        span = self.source.span(table)
        node, position = PythonNode(Kind.TABLE, *span, brackets=span), span[0] + 1
        for key, value in zip(table.keys, table.values, strict=True):
            item = self._item(position, value, span[1])
            name = with_stray_bytes(str(key.value)) if isinstance(key, ast.Constant) else None
            self._add(node, name, value, item, depth)
            position = item[1]
        return node

    def _add(
        self, table: PythonNode, name: str | None, value: ast.expr, item: Span, depth: int
    ) -> None:
        """A value with no name is unpacked, as in `**defaults`."""
        node = self.as_written(value) if name is None else self.read(value, depth + 1)
        node.item = item
        table.add(unused_name(table, "**") if name is None else name, item[0], node)

    def _list(self, items: ast.List | ast.Tuple, depth: int) -> PythonNode:
        start, end = self.source.span(items)
        node = PythonNode(Kind.LIST, start, end, is_tuple=isinstance(items, ast.Tuple))
        is_bare = node.is_tuple and not self._has_parentheses(items)
        position = start + (not is_bare)
        for each in items.elts:
            inner = self.read(each, depth + 1)
            inner.item = self._item(position, each, end + is_bare)
            node.append(inner.item[0], inner)
            position = inner.item[1]
        if is_bare:
            # As in `betas = 0.9, 0.99`. It has no brackets to edit inside, so it is one value.
            value = value_at(node, self.source.text, self.format)
            return PythonNode(Kind.SCALAR, start, end, scalar=value, is_tuple=True)
        node.brackets = start, end
        return node

    def _has_parentheses(self, items: ast.List | ast.Tuple) -> bool:
        """`(1), (2)` begins and ends with parentheses too, but its first item closes the first."""
        if not items.elts:
            return True
        start, end = self.source.span(items)
        first_start, first_end = self.source.span(items.elts[0])
        closing = self.source.text[first_end : self._item(start, items.elts[0], end + 1)[1]]
        return self.source.text.count("(", start, first_start) > closing.count(")")

    def _item(self, previous_end: int, value: ast.expr, limit: int) -> Span:
        """From after the previous item's comma, to the end of any parentheses around the value."""
        text, end = self.source.text, self.source.span(value)[1]
        before, closing = (
            _BEFORE_ITEM.match(text, previous_end),
            _CLOSING.match(text, end, limit - 1),
        )
        return before.end() if before else previous_end, closing.end() if closing else end

    def _literal(self, expression: ast.expr) -> Value | None:
        text = self.source.written(expression)
        match expression:
            case ast.Constant(value=str(data)):
                data = with_stray_bytes(data)
                return scalar(
                    text if text.isprintable() else _one_line(text, data), data, self.format
                )
            case ast.Constant(value=None | bool() as data):
                return scalar(text, data, self.format)
            case ast.Constant() | ast.UnaryOp(op=ast.USub() | ast.UAdd(), operand=ast.Constant()):
                value = number(text.replace(" ", "").lower(), self.format)
                return scalar(text, value.data, self.format) if value and value.is_number else None
            case ast.Call(
                func=ast.Name("float"), args=[ast.Constant(value=str(word))], keywords=[]
            ):
                if (size := _NOT_FINITE.get(word.lower().removeprefix("-"))) is not None:
                    return scalar(text, -size if word[0] == "-" else size, self.format)
        return None


def unused_name(table: PythonNode, words: str) -> str:
    """The name of a key that stands for code, such as `(if debug)`. A repeat is numbered."""
    name = f"({words})"
    if name in table.by_name:
        table.repeats[name] = table.repeats.get(name, 1) + 1
        return f"({words} {table.repeats[name]})"
    return name


def _has_plain_keys(table: ast.Dict) -> bool:
    """A dotted key cannot say that a name is the number 1, so such a dict is compared whole."""
    return all(
        key is None or (isinstance(key, ast.Constant) and isinstance(key.value, str))
        for key in table.keys
    )


def _one_line(text: str, data: str) -> str:
    """A string in several parts may have comments between them, which are not to be shown."""
    return repr(data) if "\n" in text or "\r" in text else text
