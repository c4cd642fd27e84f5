"""Parses and checks a run's rules file, `tailboard.toml`."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NoReturn, Self, TypeVar

from configsync.comparison.gates import (
    MAX_GATES,
    BadSetting,
    Gate,
    read_expression,
    read_gate,
    read_rows,
)
from configsync.comparison.overrides import Override, read_overrides
from configsync.comparison.patterns import ReloadPattern, matches, specificity
from configsync.formats import Document, InvalidConfig, Value, key_of
from configsync.formats.errors import MAX_KEY_LENGTH
from configsync.formats.stray_bytes import escape_stray_bytes
from configsync.formats.tree import Kind, Member, Style, value_at
from runs.errors import TailboardError
from runs.expressions import Expression
from runs.text import did_you_mean, nearest

Reload = Literal["hot", "restart", "unknown"]
T = TypeVar("T")
Named = TypeVar("Named", "Check", Gate)

MAX_ENTRIES = 1000


class InvalidRules(TailboardError):
    def __init__(self, filename: str, problem: str, line: int = 0) -> None:
        super().__init__(filename, problem, line)
        self.filename = filename
        self.problem = problem
        self.line = line

    def __str__(self) -> str:
        return f"{self.filename}{f', line {self.line}' if self.line else ''}: {self.problem}"


@dataclass(frozen=True, slots=True)
class Check:
    name: str
    expression: Expression
    # The number of consecutive rows.
    rows: int = 1


@dataclass(frozen=True, slots=True)
class Rules:
    hot: tuple[str, ...] = ()
    restart: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    secret: tuple[str, ...] = ()
    live_only: str = "report"
    repo_subtree: str = ""
    overrides: tuple[Override, ...] = ()
    reload_line: ReloadPattern | None = None
    # Each old name to the newest, however many renames lie between.
    aliases: Mapping[str, str] = field(default_factory=dict)
    fallbacks: Mapping[str, str] = field(default_factory=dict)
    defaults: Mapping[str, Value] = field(default_factory=dict)
    validate: tuple[Check, ...] = ()
    evidence: tuple[Check, ...] = ()
    alerts: tuple[Check, ...] = ()
    # Exact keys, from what Tailboard has seen and not from the file.
    once_secret: frozenset[str] = frozenset()
    seen_hot: frozenset[str] = frozenset()
    gates: tuple[Gate, ...] = ()

    def with_secrets(self, keys: Iterable[str]) -> Self:
        return replace(self, once_secret=self.once_secret.union(keys))

    def with_hot(self, keys: Iterable[str]) -> Self:
        return replace(self, seen_hot=self.seen_hot.union(keys))

    def current_name(self, key: str) -> str:
        if not self.aliases:
            return key
        head, dot, last = key.rpartition(".")
        return head + dot + self.aliases[last] if last in self.aliases else key

    def names_of(self, key: str) -> list[str]:
        """The key under its current name, then under its old ones."""
        key = self.current_name(key)
        head, dot, last = key.rpartition(".")
        return [key, *(head + dot + old for old, new in self.aliases.items() if new == last)]

    def ignores(self, key: str) -> bool:
        return bool(self.ignore) and any(matches(self.ignore, n) for n in self.names_of(key))

    def hides(self, key: str) -> bool:
        if not (self.secret or self.once_secret):
            return False
        return any(n in self.once_secret or matches(self.secret, n) for n in self.names_of(key))

    def reload_of(self, key: str) -> Reload:
        if not (self.hot or self.restart or self.seen_hot):
            return "unknown"
        names = self.names_of(key)
        if not self.seen_hot.isdisjoint(names):
            return "hot"
        hot = max(specificity(self.hot, name) for name in names)
        restart = max(specificity(self.restart, name) for name in names)
        if hot == restart == -1:
            return "unknown"
        return "hot" if hot > restart else "restart"


def parse_rules(data: bytes, filename: str = "tailboard.toml") -> Rules:
    try:
        document = Document(data, "rules.toml")
    except InvalidConfig as error:
        problem = error.problem[0].upper() + error.problem[1:]
        raise InvalidRules(filename, f"{problem}.", error.line) from None
    return _Reader(document, filename).rules()


class _Reader:
    def __init__(self, document: Document, filename: str) -> None:
        self.document = document
        self.filename = filename

    def rules(self) -> Rules:
        readers: dict[str, Callable[[Member], Any]] = {
            **dict.fromkeys(("hot", "restart", "ignore", "secret"), self.patterns),
            "live_only": self.live_only,
            "repo_subtree": self.string,
            "overrides": self.overrides,
            "reload_line": lambda member: self.read(member, ReloadPattern),
            "aliases": self.aliases,
            "fallbacks": lambda table: {key: self.string(m) for key, m in self.entries(table)},
            "defaults": lambda table: {key: self.value(m) for key, m in self.entries(table)},
            "validate": lambda member: self.checks(member, "require", rows=None),
            "evidence": lambda member: self.checks(member, "expect", rows=3),
            "alert": lambda member: self.checks(member, "when", rows=1),
            "gate": self.gates,
        }
        settings = self.known(self.document.root.member, readers, "")
        found = {name: readers[name](member) for name, member in settings.items()}
        return Rules(alerts=found.pop("alert", ()), gates=found.pop("gate", ()), **found)

    def fail(self, member: Member, problem: str) -> NoReturn:
        raise InvalidRules(self.filename, problem, self.document.line_at(member.start))

    def known(self, table: Member, names: Iterable[str], where: str) -> dict[str, Member]:
        for name, member in table.node.by_name.items():
            if name not in names:
                hint = did_you_mean(nearest(name, names)) or f" Use one of {', '.join(names)}."
                self.fail(member, f"There is no setting named {key_of((name,))}{where}.{hint}")
        return table.node.by_name

    def value(self, member: Member) -> Value:
        return value_at(member.node, self.document.text, self.document.format)

    def string(self, member: Member, what: str = "") -> str:
        value = self.value(member)
        if not (value.is_string and value.data.strip() and "\0" not in value.data):
            self.fail(member, f"{what or key_of((member.name,))} must be text in quotes.")
        return escape_stray_bytes(value.data)

    def read(self, member: Member, reader: Callable[[str], T], what: str = "") -> T:
        text = self.string(member, what)
        try:
            return reader(text)
        except TailboardError as error:
            self.fail(member, str(error))

    def items(self, member: Member, example: str) -> list[Member]:
        if member.node.kind is not Kind.LIST:
            self.fail(member, f"{member.name} must be a list, as in {example}.")
        if len(member.node.members) > MAX_ENTRIES:
            self.fail(member, f"{member.name} can have at most {MAX_ENTRIES} entries.")
        return member.node.members

    def entries(self, table: Member) -> Iterator[tuple[str, Member]]:
        """A dotted key means the same with or without quotes around it."""
        if table.node.kind is not Kind.TABLE:
            self.fail(table, f"{table.name} must be a table, under a line [{table.name}].")
        places = [
            p for p in self.document.leaves.values() if p.path[0] == table.name and p.path[1:]
        ]
        if len(places) > MAX_ENTRIES:
            self.fail(table, f"{table.name} can have at most {MAX_ENTRIES} entries.")
        return ((key_of(place.path[1:]), place.member) for place in places)

    def patterns(self, member: Member) -> tuple[str, ...]:
        items = self.items(member, f'{member.name} = ["a.b", "c.*"]')
        return tuple(self.read(item, _pattern, f"Each entry of {member.name}") for item in items)

    def live_only(self, member: Member) -> str:
        if self.value(member).data not in ("report", "ignore"):
            self.fail(member, 'live_only must be "report" or "ignore".')
        return self.string(member)

    def overrides(self, member: Member) -> tuple[Override, ...]:
        found: list[Override] = []
        for item in self.items(member, 'overrides = ["--seed 7"]'):
            found += self.read(item, lambda text: list(read_overrides(text)), "An override")
            if len(found) > MAX_ENTRIES:
                self.fail(item, f"overrides can have at most {MAX_ENTRIES} entries.")
        return tuple(found)

    def aliases(self, table: Member) -> dict[str, str]:
        members = dict(self.entries(table))
        renames = {old: self.string(member) for old, member in members.items()}
        newest = {}
        for old, new in renames.items():
            if "." in old + new:
                self.fail(
                    members[old], "An alias renames the last part of a key, so it has no dots."
                )
            seen = {old}
            while new in renames:
                if new in seen:
                    self.fail(
                        members[old], f"The aliases of {old} form a circle. Remove one of them."
                    )
                seen.add(new)
                new = renames[new]
            newest[old] = new
        return newest

    def named(self, member: Member, reader: Callable[[Member], Named]) -> tuple[Named, ...]:
        header = f"[[{member.name}]]"
        if member.node.style is Style.BLOCK and member.node.kind is Kind.TABLE:
            self.fail(member, f"Write {header}, with two brackets.")
        found: dict[str, Named] = {}
        for item in self.items(member, header):
            try:
                rule = reader(item)
            except BadSetting as error:
                self.fail(_deepest(item, error.path), str(error))
            if found.setdefault(rule.name, rule) is not rule:
                self.fail(item, f"Another {header} has this name. Give each its own name.")
        return tuple(found.values())

    def gates(self, member: Member) -> tuple[Gate, ...]:
        found = self.named(member, lambda item: read_gate(self.value(item).data))
        if len(found) > MAX_GATES:
            self.fail(member, f"The rules can have at most {MAX_GATES} gates.")
        return found

    def checks(self, member: Member, setting: str, rows: int | None) -> tuple[Check, ...]:
        header = f"[[{member.name}]]"
        return self.named(member, lambda item: self.check(item, header, setting, rows))

    def check(self, table: Member, header: str, setting: str, rows: int | None) -> Check:
        names = ["name", setting, *(["rows"] if rows else [])]
        fields = self.known(table, names, f" in {header}") if table.node.kind is Kind.TABLE else {}
        if setting not in fields:
            self.fail(table, f"Each {header} needs `{setting} = '…'`.")
        expression = read_expression(self.string(fields[setting]), (setting,))
        if bool(expression.metrics) != bool(rows):
            problem = "must name a metric" if rows else "checks only configs, and has no metrics"
            self.fail(fields[setting], f"{header} {problem}.")
        if "rows" in fields:
            rows = read_rows(self.value(fields["rows"]).data, ("rows",))
        name = self.string(fields["name"]) if "name" in fields else expression.text
        return Check(" ".join(name.split()), expression, rows or 1)


def _deepest(member: Member, path: Iterable[str | int]) -> Member:
    """The member at this path, or the last one on the way there."""
    for part in path:
        if isinstance(part, int) and part < len(member.node.members):
            member = member.node.members[part]
        elif member.node.kind is Kind.TABLE and part in member.node.by_name:
            member = member.node.by_name[str(part)]
    return member


def _pattern(text: str) -> str:
    if len(text) > MAX_KEY_LENGTH:
        raise TailboardError(f"A pattern can be at most {MAX_KEY_LENGTH} characters long.")
    return text
