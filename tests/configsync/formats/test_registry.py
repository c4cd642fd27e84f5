from configsync.formats import Format, check_filename
from configsync.formats.registry import FORMATS
from runs.config_names import EXTENSIONS
from runs.discovery import folders
from runs.errors import TailboardError
from runs.remote.local import LocalFiles


def is_readable(name):
    try:
        return bool(check_filename(name))
    except TailboardError:
        return False


def test_every_format_is_in_the_table():
    assert set(FORMATS) == set(Format)


def test_the_files_suggested_as_configs_are_those_that_can_be_read(tmp_path):
    names = [f"train_config{extension}" for extension in EXTENSIONS]
    names += ["LOUD.YAML", ".env", ".env.local", "notes.txt", "a.yaml.bak", "yaml"]
    for name in names:
        (tmp_path / name).write_text("{}")

    suggested = folders.suggest(LocalFiles(), str(tmp_path)).configs

    assert set(suggested) == {str(tmp_path / name) for name in names if is_readable(name)}
