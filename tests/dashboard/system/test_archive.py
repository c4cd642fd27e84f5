import random
import stat
from dataclasses import replace

import pytest

from dashboard.data_folder import FORMAT_VERSION
from dashboard.system import archive
from runs.errors import TailboardError

MANIFEST = archive.Manifest([["runs", "0001_initial"]], {"runs_run": ["id"]}, {"runs_run": 7})
ROWS = random.Random(0).randbytes(300)


def write(path, manifest=MANIFEST):
    with archive.writing(path, manifest, "key") as backup, backup.write_table("runs_run") as data:
        data.write(ROWS)
    return path


def read(path):
    with archive.reading(path) as backup:
        return backup.manifest, backup.secret, backup.read_table("runs_run").read()


def test_a_backup_reads_back_and_only_its_owner_can_read_it(tmp_path):
    path = write(tmp_path / "backup")

    assert read(path) == (MANIFEST, "key", ROWS)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_a_failed_backup_leaves_the_last_one_in_place(tmp_path):
    path = write(tmp_path / "backup")

    with pytest.raises(ZeroDivisionError), archive.writing(path, MANIFEST, "other key"):
        raise ZeroDivisionError

    assert read(path)[1] == "key"
    assert list(tmp_path.iterdir()) == [path]


def test_any_cut_or_changed_byte_is_refused_or_harmless(tmp_path):
    whole = write(tmp_path / "backup").read_bytes()
    for at in range(len(whole)):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 0x41]) + whole[at + 1 :]):
            (tmp_path / "damaged").write_bytes(damaged)
            try:
                assert read(tmp_path / "damaged") == (MANIFEST, "key", ROWS)
            except TailboardError as error:
                assert "is damaged" in str(error)


def test_a_backup_of_a_newer_format_is_refused(tmp_path):
    path = write(tmp_path / "backup", replace(MANIFEST, format=FORMAT_VERSION + 1))

    with pytest.raises(TailboardError, match="upgrade Tailboard"):
        read(path)


def test_a_missing_file_or_folder_is_named(tmp_path):
    with pytest.raises(TailboardError, match=r"Cannot read .*No such file"):
        read(tmp_path / "missing")
    with pytest.raises(TailboardError, match=r"Cannot write .*No such file"):
        write(tmp_path / "missing" / "backup")
