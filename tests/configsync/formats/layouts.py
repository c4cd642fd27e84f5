"""Random configs, written out in the many layouts that people use, and read by other loaders."""

import ast
import configparser
import copy
import json
import re
import shlex
import tomllib
from functools import partial

import json5
import yaml
from gin import config_parser

NAMES = ["lr", "steps", "Model", "opt", "a_b", "größe", "x-y", "n", "w d", "beta", "top", "kl"]
NUMBERS = [0, 1, -3, 70, 10**20, 0.5, 7e-06, 1e22, 0.00031622776601683794]
WORDS = ["cuda", "a b", "15%", "é😀", "/data/x", "bf16-mixed"]
AWKWARD = [
    "",
    "no",
    "4",
    "1e3",
    "010",
    "a: b",
    "x # y",
    "[1]",
    "it's",
    'q"',
    "${a.b}",
    "a\nb\n",
    "-",
]


class Tree:
    """Makes and changes nested values that a format can hold."""

    def __init__(self, random, extension):
        self.random = random
        self.typed = extension not in ("ini", "env")
        takes_any_name = self.typed and extension not in ("py", "gin")
        self.names = NAMES if takes_any_name else [n for n in NAMES if n.isidentifier()]
        self.depth = {"env": 0, "ini": 1}.get(extension, 3)
        self.scalars = [*NUMBERS, *WORDS, True, False, *(AWKWARD if self.typed else [])]
        self.scalars += [] if extension == "toml" else [None]

    def table(self, depth=0):
        names = self.random.sample(self.names, self.random.randint(1, 4))
        return {name: self.value(depth) for name in names}

    def value(self, depth):
        roll = self.random.random()
        if depth < self.depth and (roll < 0.3 or not self.typed):
            return self.table(depth + 1)
        if self.typed and depth < self.depth and roll < 0.4:
            labels = self.random.sample("pqrs", self.random.randint(1, 3))
            return [{"name": label} | self.table(depth + 1) for label in labels]
        if self.typed and roll < 0.45:
            return {}
        if roll < 0.6:
            return self.random.choices(NUMBERS + WORDS, k=self.random.randint(0, 4))
        return self.random.choice(self.scalars)

    def changed(self, table, depth=0):
        table = copy.deepcopy(table)
        for name, value in list(table.items()):
            roll = self.random.random()
            if name == "name":
                continue
            if roll < 0.15 and len(table) > 1:
                del table[name]
            elif roll < 0.35:
                table[name] = self.value(depth)
            elif isinstance(value, dict):
                table[name] = self.changed(value, depth + 1)
            elif is_tables(value):
                table[name] = [self.changed(item, depth + 1) for item in value]
        if self.random.random() < 0.4:
            table.setdefault(self.random.choice(self.names), self.value(depth))
        return table


def is_tables(value):
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def flatten(value, key=""):
    if isinstance(value, dict) and value:
        parts = [(f"{key}.{name}" if key else name, inner) for name, inner in value.items()]
    elif is_tables(value):
        parts = [(f"{key}[{item['name']}]", item) for item in value]
    else:
        return {key: (isinstance(value, bool), value)}
    return {k: v for name, inner in parts for k, v in flatten(inner, name).items()}


class Layout:
    """Each line is kept with the key that it belongs to, or None for a comment."""

    def __init__(self, random, extension, table):
        self.random = random
        self.lines = []
        self.mark = "//" if extension in ("jsonc", "json5") else "#"
        getattr(self, extension)(table)
        newline = random.choice(["\n", "\r\n"])
        text = newline.join(line for _, line in self.lines)
        ends_in_block = any(line.endswith("|") for _, line in self.lines)
        text += newline if ends_in_block else random.choice([newline, ""])
        self.data = text.encode(random.choice(["utf-8", "utf-8", "utf-8-sig"]))

    def maybe(self, chance=0.3):
        return self.random.random() < chance

    def line(self, key, text, comments=True):
        if comments and self.maybe(0.2):
            note = f"{self.mark} note {len(self.lines)}: [x]"
            self.lines.append((None, self.random.choice(["", note])))
        remark = f"  {self.mark} why, though" if comments and self.maybe() else ""
        self.lines.append((key, text + remark))

    def yaml(self, table, key="", indent="", first=None):
        for name, value in table.items():
            inner, head = f"{key}.{name}" if key else name, f"{first or indent}{name}:"
            first, deeper = None, indent + self.random.choice(["  ", "    "])
            if value == "a\nb\n":
                self.lines += [(inner, f"{head} |"), (inner, deeper + "a"), (inner, deeper + "b")]
            elif value is None and self.maybe(0.5):
                self.line(inner, head)
            elif not (value and isinstance(value, dict | list)) or self.maybe():
                self.line(inner, f"{head} {self.yaml_flow(value)}")
            elif isinstance(value, dict):
                self.line(inner, head)
                self.yaml(value, inner, deeper)
            else:
                self.line(inner, head)
                dash = self.random.choice([indent, deeper])
                for item in value:
                    if isinstance(item, dict):
                        shuffled = dict(self.random.sample(list(item.items()), len(item)))
                        self.yaml(shuffled, f"{inner}[{item['name']}]", dash + "  ", dash + "- ")
                    else:
                        self.line(inner, f"{dash}- {self.yaml_flow(item)}")

    def yaml_flow(self, value):
        if isinstance(value, dict):
            return "{" + ", ".join(f"{k}: {self.yaml_flow(v)}" for k, v in value.items()) + "}"
        if isinstance(value, list):
            return f"[{', '.join(map(self.yaml_flow, value))}]"
        if value in AWKWARD:
            return json.dumps(value)
        return yaml.safe_dump([value], default_flow_style=True, allow_unicode=True)[1:-2]

    def json(self, value, key="", indent="", head="", comma=""):
        if not (value and isinstance(value, dict | list)) or self.maybe(0.2):
            text = json.dumps(value, ensure_ascii=self.maybe())
            self.lines.append((key, indent + head + text + comma))
            return
        opener, closer = "{}" if isinstance(value, dict) else "[]"
        self.lines.append((key, indent + head + opener))
        for number, part in enumerate(value, 1):
            end = "," if number < len(value) else ""
            if isinstance(value, dict):
                inner = f"{key}.{part}" if key else part
                self.json(value[part], inner, indent + "\t", f'"{part}": ', end)
            else:
                inner = f"{key}[{part['name']}]" if isinstance(part, dict) else key
                self.json(part, inner, indent + "\t", "", end)
        self.lines.append((key, indent + closer + comma))

    def bracketed(self, value, key, indent, head, tail, *, style):
        """`style(value)` gives a collection's brackets and its way to name a key, or plain text."""
        if isinstance(form := style(value), str):
            self.line(key, indent + head + form + tail)
            return
        opener, closer, naming = form
        parts = value.items() if isinstance(value, dict) else [(None, item) for item in value]
        if key and self.maybe(0.3):
            self.line(key, indent + head + one_line(value, style) + tail)
            return
        self.line(key, indent + head + opener)
        for number, (name, part) in enumerate(parts, 1):
            comma = "," if number < len(value) or opener == "(" or self.maybe(0.5) else ""
            inner = f"{key}[{part['name']}]" if is_tables(value) else key
            inner = inner if name is None else f"{key}.{name}".lstrip(".")
            self.bracketed(part, inner, indent + "  ", naming(name), comma, style=style)
        self.line(key, indent + closer + tail)

    def jsonc(self, table, *, bare=False):
        def naming(name):
            return "" if name is None else f"{name}: " if bare and name.isalpha() else f'"{name}": '

        def style(value):
            if isinstance(value, dict | list):
                return *("{}" if isinstance(value, dict) else "[]"), naming
            text = repr(value) if bare and isinstance(value, str) else json.dumps(value)
            return text + " /* a, b */" * self.maybe(0.1)

        self.bracketed(table, "", "", "", "", style=style)

    def json5(self, table):
        self.jsonc(table, bare=True)

    def python_style(self, value, *, calls=True):
        if isinstance(value, list):
            return *self.random.choice(["[]", "()"]), lambda name: ""
        if not isinstance(value, dict):
            return f"({value!r})" if calls and self.maybe(0.1) else repr(value)
        if calls and self.maybe(0.6):
            return "dict(", ")", lambda name: f"{name}="
        return "{", "}", lambda name: f"{name!r}: "

    def py(self, table):
        if self.maybe(0.6):
            self.assignments(table, "", "", "", lambda owner, name: f"{owner}[{name!r}]")
            return
        self.lines += [(None, "def get_config():"), (None, "  config = ConfigDict()")]
        self.assignments(table, "", "  ", "config", lambda owner, name: f"{owner}.{name}")
        self.lines.append((None, "  return config"))

    def assignments(self, table, key, indent, owner, target_of):
        for name, value in table.items():
            inner, target = f"{key}.{name}".lstrip("."), target_of(owner, name) if owner else name
            if isinstance(value, dict) and self.maybe(0.5):
                self.line(inner, f"{indent}{target} = {'ConfigDict()' if indent else 'dict()'}")
                self.assignments(value, inner, indent, target, target_of)
            else:
                self.bracketed(value, inner, indent, f"{target} = ", "", style=self.python_style)

    def gin(self, table):
        style = partial(self.python_style, calls=False)
        self.line(None, "import some.module")
        for name, value in table.items():
            if not (value and isinstance(value, dict)):
                self.bracketed(value, name, "", f"{name} = ", "", style=style)
                continue
            if in_block := self.maybe():
                self.line(name, f"{name}:")
            for parameter, inner in value.items():
                head = f"{parameter} = " if in_block else f"{name}.{parameter} = "
                self.bracketed(inner, f"{name}.{parameter}", "  " * in_block, head, "", style=style)

    def toml(self, table, key="", header=""):
        sections = {}
        for name, value in table.items():
            if (isinstance(value, dict) or is_tables(value)) and self.maybe(0.6):
                sections[name] = value
            else:
                self.toml_pair(f"{key}.{name}" if key else name, toml_name(name), value)
        for name, value in sections.items():
            inner, path = f"{key}.{name}" if key else name, header + toml_name(name)
            for item in value if isinstance(value, list) else ():
                self.line(f"{inner}[{item['name']}]", f"[[{path}]]")
                self.toml(item, f"{inner}[{item['name']}]", path + ".")
            if isinstance(value, dict):
                only_tables = value and all(isinstance(v, dict) and v for v in value.values())
                if only_tables and self.maybe(0.7):
                    for sub, content in value.items():
                        self.line(f"{inner}.{sub}", f"[{path}.{toml_name(sub)}]")
                        self.toml(content, f"{inner}.{sub}", f"{path}.{toml_name(sub)}.")
                else:
                    self.line(inner, f"[ {path} ]")
                    self.toml(value, inner, path + ".")

    def toml_pair(self, key, name, value):
        if isinstance(value, dict) and value and self.maybe(0.5):
            for sub, inner in value.items():
                self.toml_pair(f"{key}.{sub}", f"{name}.{toml_name(sub)}", inner)
        elif isinstance(value, list) and value and self.maybe(0.5):
            self.line(key, f"{name} = [")
            for number, item in enumerate(value, 1):
                comma = "," if number < len(value) or self.maybe(0.5) else ""
                self.line(key, f"  {self.toml_inline(item)}{comma}")
            self.line(key, "]")
        else:
            self.line(key, f"{name} = {self.toml_inline(value)}")

    def toml_inline(self, value):
        if isinstance(value, list):
            return f"[{', '.join(map(self.toml_inline, value))}]"
        if not isinstance(value, dict):
            return json.dumps(value, ensure_ascii=False)
        pairs = []
        for name, inner in value.items():
            dotted = isinstance(inner, dict) and inner and self.maybe(0.5)
            for sub, content in inner.items() if dotted else [(None, inner)]:
                path = ".".join(toml_name(part) for part in (name, sub) if part)
                pairs.append(f"{path} = {self.toml_inline(content)}")
        return "{ " + ", ".join(pairs) + " }"

    def ini(self, table):
        for section, options in table.items():
            self.line(None, f"[{section}]")
            indent = self.random.choice(["", "", "  "])
            for name, value in options.items():
                assign = self.random.choice([" = ", "=", ": "])
                self.line(f"{section}.{name}", f"{indent}{name}{assign}{value}")

    def env(self, table):
        for name, value in table.items():
            text = json.dumps(value, ensure_ascii=False) if isinstance(value, list) else str(value)
            quoted = f"'{text}'" if self.maybe() else shlex.quote(text)
            self.line(name, f"{'export ' * self.maybe()}{name}={quoted}")


def one_line(value, style):
    if isinstance(form := style(value), str):
        return form
    opener, closer, naming = form
    parts = value.items() if isinstance(value, dict) else [(None, item) for item in value]
    inside = ", ".join(naming(name) + one_line(part, style) for name, part in parts)
    return opener + inside + "," * (opener == "(" and len(value) == 1) + closer


def toml_name(name):
    return name if re.fullmatch(r"[A-Za-z_-]+", name) else f'"{name}"'


def load(data, extension):
    """As a trainer would, with none of Tailboard's code."""
    text = data.decode("utf-8-sig")
    if extension == "env":
        words = [word for word in shlex.split(text, comments=True) if word != "export"]
        return {word.partition("=")[0]: literal(word.partition("=")[2]) for word in words}
    if extension == "ini":
        ini = configparser.ConfigParser(interpolation=None, inline_comment_prefixes="#")
        ini.optionxform = str
        ini.read_string(text)
        return {f"{s}.{key}": literal(value) for s in ini for key, value in ini[s].items()}
    loaders = {"yaml": yaml.safe_load, "json": json.loads, "toml": tomllib.loads}
    loaders |= {"jsonc": json5.loads, "json5": json5.loads, "py": run_python, "gin": load_gin}
    return loaders[extension](text)


class ConfigDict(dict):
    __getattr__, __setattr__ = dict.__getitem__, dict.__setitem__


def run_python(text):
    names = {}
    exec(text, {"ConfigDict": ConfigDict}, names)
    return without_tuples(names["get_config"]() if "get_config" in names else names)


def load_gin(text):
    bindings = {}
    for statement in config_parser.ConfigParser(text, None):
        if isinstance(statement, config_parser.BindingStatement):
            bindings[f"{statement.selector}.{statement.arg_name}".rstrip(".")] = statement.value
    return without_tuples(bindings)


def without_tuples(value):
    if isinstance(value, dict):
        return {name: without_tuples(inner) for name, inner in value.items()}
    return list(map(without_tuples, value)) if isinstance(value, list | tuple) else value


def literal(text):
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text
