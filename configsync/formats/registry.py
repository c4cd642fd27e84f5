"""The reader and the editor of each format in `runs.config_names`."""

from collections.abc import Callable
from dataclasses import dataclass

from configsync.formats.editor import Editor
from configsync.formats.env import EnvEditor, read_env
from configsync.formats.gin.editing import GinEditor
from configsync.formats.gin.reading import read_gin
from configsync.formats.ini import IniEditor, read_ini
from configsync.formats.json5.comments import read_commented_json
from configsync.formats.json5.editing import Json5Editor
from configsync.formats.json5.reading import read_json5
from configsync.formats.json_format import JsonEditor
from configsync.formats.python.editing import PythonEditor
from configsync.formats.python.reading import read_python
from configsync.formats.toml_editing import TomlEditor
from configsync.formats.toml_reading import read_toml
from configsync.formats.tree import Node, Tree
from configsync.formats.values import Format
from configsync.formats.yaml_editing import YamlEditor
from configsync.formats.yaml_reading import read_yaml


@dataclass(frozen=True, slots=True)
class FormatSupport:
    read: Callable[[str], Node | Tree]
    editor: type[Editor]


FORMATS = {
    Format.YAML: FormatSupport(read_yaml, YamlEditor),
    Format.TOML: FormatSupport(read_toml, TomlEditor),
    # `Document` decides whether a `.json` file may have comments.
    Format.JSON: FormatSupport(read_commented_json, JsonEditor),
    Format.JSONC: FormatSupport(read_commented_json, JsonEditor),
    Format.JSON5: FormatSupport(read_json5, Json5Editor),
    Format.INI: FormatSupport(read_ini, IniEditor),
    Format.ENV: FormatSupport(read_env, EnvEditor),
    Format.PYTHON: FormatSupport(read_python, PythonEditor),
    Format.GIN: FormatSupport(read_gin, GinEditor),
}
