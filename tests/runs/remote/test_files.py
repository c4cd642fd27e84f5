"""The promises of `Files`, kept alike by the local disk and both SSH transports."""

import os
import random
import shutil
import sys
from pathlib import Path

import pytest

from runs.remote.files import FileError, FileExists, FileMissing, Read, Span
from runs.remote.local import LocalFiles


@pytest.fixture(params=["local", "paramiko", "system"])
def files(request, dial):
    if request.param == "local":
        return LocalFiles()
    if request.param == "system" and not shutil.which("ssh"):
        pytest.skip("No ssh client is installed.")
    return dial(request.getfixturevalue("sshd").line, request.param)


def test_spans_equal_slices_of_the_file(files, tmp_path):
    chance = random.Random(1)
    reads, expected = [], []
    for number, size in enumerate([0, 1, 100, 32768, 261120, 261121, 3_000_000] + [50] * 250):
        data = chance.randbytes(size)
        (tmp_path / str(number)).write_bytes(data)
        spans = [Span(0, 0), Span(0, 1 << 40), Span(size, 10), Span(size + 5, 10), Span(-7, 5)]
        spans += [Span(chance.randint(-size, size), chance.randint(0, size)) for _ in range(3)]
        reads.append(Read(str(tmp_path / str(number)), tuple(spans)))
        expected.append((size, tuple(data[span.offset :][: span.length] for span in spans)))

    assert [(each.size, each.parts) for each in files.read_many(reads)] == expected


def test_a_bad_path_is_named_and_stops_no_other(files, tmp_path):
    (tmp_path / "good").write_text("text")
    os.mkfifo(tmp_path / "pipe")
    names = ["absent", "pipe", "", "nul\0", "half\ud800", "x" * 5000, "good"]

    *errors, good = files.read_many([Read(f"{tmp_path}/{name}", (Span(0, 9),)) for name in names])

    assert isinstance(errors[0], FileMissing)
    causes = ["does not exist", "is a pipe", "is a folder", *["not a valid path"] * 3]
    for error, cause in zip(errors, causes, strict=True):
        assert cause in str(error)
    assert good.parts == (b"text",)


def test_each_read_sees_the_file_now_at_the_path(files, tmp_path):
    path = tmp_path / "損失 log"
    path.write_text("old")
    assert files.read(str(path), 100) == b"old"

    path.rename(tmp_path / "rotated")
    path.write_text("new")

    assert files.read(str(path), 100) == b"new"


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has /proc.")
def test_files_in_proc_are_read_although_they_claim_to_be_empty(files):
    folder = f"/proc/{os.getpid()}"

    assert files.read(f"{folder}/cmdline", 1 << 20) == Path(folder, "cmdline").read_bytes()
    assert files.resolve(f"{folder}/cwd") == str(Path.cwd())
    assert str(os.getpid()) in [entry.name for entry in files.entries("/proc")]


def test_a_listing_describes_the_targets_of_links(files, tmp_path):
    folder = tmp_path / "listed"
    (folder / "b").mkdir(parents=True)
    (folder / "a").write_text("12345")
    (folder / "c").symlink_to("b")
    (folder / "d").symlink_to("nowhere")

    entries = files.entries(str(folder))

    assert [(each.name, each.is_dir, each.is_link) for each in entries] == [
        ("a", False, False),
        ("b", True, False),
        ("c", True, True),
        ("d", False, True),
    ]
    assert entries[0].size == 5
    with pytest.raises(FileMissing):
        files.entries(str(folder / "d"))


def test_links_are_followed_even_where_the_rest_of_the_path_is_missing(files, tmp_path):
    root = tmp_path.resolve()
    (root / "real").mkdir()
    (root / "link").symlink_to("real")
    (root / "dangling").symlink_to("real/later/on")
    (root / "loop").symlink_to("loop")

    assert files.resolve(f"{root}/link/a") == f"{root}/real/a"
    assert files.resolve(f"{root}/link/a/b/c") == f"{root}/real/a/b/c"
    assert files.resolve(f"{root}/dangling/x") == f"{root}/real/later/on/x"
    assert files.resolve(f"{root}/absent/../link/x") == f"{root}/real/x"
    assert files.resolve("~") == files.resolve("~/") == files.resolve(".")
    with pytest.raises(FileError, match="symbolic links"):
        files.resolve(f"{root}/loop")


def test_a_replacement_keeps_the_mode_and_owner(files, tmp_path):
    target, new = tmp_path / "config", tmp_path / "new"
    target.write_text("old")
    target.chmod(0o664)
    if os.getuid() == 0:
        os.chown(target, 1234, 5678)
    before = target.stat()
    data = random.Random(2).randbytes(200_000)

    files.create(str(new), data, like=files.stat(str(target)))
    files.replace(str(new), str(target))

    after = target.stat()
    assert (after.st_mode, after.st_uid, after.st_gid) == (0o100664, before.st_uid, before.st_gid)
    assert target.read_bytes() == data
    with pytest.raises(FileMissing):
        files.remove(str(new))


def test_creating_never_overwrites(files, tmp_path):
    (tmp_path / "taken").write_text("kept")

    with pytest.raises(FileExists):
        files.create(str(tmp_path / "taken"), b"other")

    assert (tmp_path / "taken").read_text() == "kept"


def test_disk_space_is_the_file_systems(files, tmp_path):
    space = files.disk(str(tmp_path))

    assert space.total_bytes == shutil.disk_usage(tmp_path).total
    assert 0 < space.free_bytes <= space.total_bytes
    assert files.disk(str(tmp_path / "absent")) is None


def test_a_command_gives_its_status_and_both_outputs(files):
    result = files.run("echo 'it is' out; echo error >&2; exit 255")

    assert (result.status, result.output) == (255, "it is out\nerror\n")


def test_a_command_that_overruns_leaves_the_connection_usable(files):
    result = files.run("exec sleep 5", timeout_seconds=0.3)

    assert result.status == 124
    assert files.stat("/").is_dir
