"""The promises of `Files`, kept alike by every transport."""

import os
import random
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from runs.remote.files import FileError, FileExists, FileMissing, Read, Span

HOSTILE_NAMES = [
    *("a b ", "it's", '"x"', "$(touch ran)", "`touch ran`", "; exit;", "*", "[a]", "-n", "..."),
    *("line\nbreak\n", "\r\t", "\\n\\", "%s%n", "!!", "\n~.", "\x03\x04\x10\x11\x13\x1b[A\x7f"),
    *("損失\x81", "a' -> 'b", "x: Permission denied"),
]


def test_spans_equal_slices_of_the_file(files, tmp_path):
    chance = random.Random(1)
    reads, expected = [], []
    for number, size in enumerate([0, 1, 50, 100, 32768, 261120, 261121, 3_000_000]):
        data = chance.randbytes(size)
        (tmp_path / str(number)).write_bytes(data)
        spans = [Span(0, 0), Span(0, 1 << 40), Span(size, 10), Span(size + 5, 10), Span(-7, 5)]
        spans += [Span(chance.randint(-size, size), chance.randint(0, size)) for _ in range(3)]
        reads.append(Read(str(tmp_path / str(number)), tuple(spans)))
        expected.append((size, tuple(data[span.offset :][: span.length] for span in spans)))

    assert [(each.size, each.parts) for each in files.read_many(reads)] == expected


def test_more_files_than_one_request_holds_are_all_read(files, tmp_path):
    for number in range(0, 450, 15):
        (tmp_path / str(number)).write_text(str(number))

    results = files.read_many([Read(f"{tmp_path}/{n}", (Span(0, 9),)) for n in range(450)])

    assert [None if isinstance(each, FileMissing) else each.parts[0] for each in results] == [
        None if number % 15 else b"%d" % number for number in range(450)
    ]


def test_every_name_is_only_a_name(files, tmp_path):
    folder = tmp_path.resolve() / "it's $HOME\n*"
    folder.mkdir()
    paths = [f"{folder}/{name}" for name in HOSTILE_NAMES]
    for name in HOSTILE_NAMES:
        (folder / name).write_text(name)
        (folder / f"{name}@").symlink_to(name)
    links = [f"{path}@" for path in paths]

    contents = files.read_many([Read(path, (Span(0, 300),)) for path in paths])

    assert [each.parts[0].decode() for each in contents] == HOSTILE_NAMES
    assert {(each.name, each.size) for each in files.entries(str(folder)) if not each.is_link} == {
        (name, len(name.encode())) for name in HOSTILE_NAMES
    }
    assert files.resolve_many(links) == paths
    assert files.links_among(paths + links) == set(links)
    assert {(each.name, each.target) for each in files.links_in([str(folder)], 100)[0]} == {
        (f"{name}@", name) for name in HOSTILE_NAMES
    }


def test_a_file_with_a_hostile_name_is_replaced_and_removed(files, tmp_path):
    folder = tmp_path / "pushed"
    folder.mkdir()
    target = folder / "".join(HOSTILE_NAMES)
    target.write_text("old")
    data = bytes(range(256))

    files.create(f"{target}~", data, like=files.stat(str(target)))
    files.replace(f"{target}~", str(target))

    assert [(each, each.read_bytes()) for each in folder.iterdir()] == [(target, data)]
    files.remove(str(target))
    assert list(folder.iterdir()) == []


def test_a_relative_path_that_looks_like_an_option_is_a_path(files):
    for path in ("--version", "~/-", "-rf"):
        with pytest.raises(FileMissing):
            files.stat(path)
        with pytest.raises(FileMissing):
            files.read(path, 9)


def test_several_folders_are_listed_up_to_a_limit(files, tmp_path):
    for name in ("few/.a", "few/b", "many/1", "many/2", "many/3", "many/4"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()

    few, absent, many = files.entries_many([f"{tmp_path}/{n}" for n in ("few", "no", "many")], 3)

    assert (sorted(each.name for each in few), absent, len(many)) == ([".a", "b"], [], 3)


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


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has /proc.")
def test_many_of_the_kernels_files_are_read_together(files):
    own = Path(f"/proc/{os.getpid()}/cmdline")
    wanted = [(str(own), 1 << 17), ("/proc/0/stat", 100), ("/proc/version", 5), (str(own), 3)]

    whole, absent, *starts = files.read_many(
        [Read(path, (Span(0, length),), is_from_kernel=True) for path, length in wanted]
    )

    assert whole.parts == (own.read_bytes(),)
    assert isinstance(absent, FileMissing)
    assert [each.parts[0] for each in starts] == [b"Linux", own.read_bytes()[:3]]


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


def test_a_command_has_no_terminal_and_no_input_and_its_text_arrives_unchanged(files):
    text = "".join(HOSTILE_NAMES[:11])

    result = files.run(f"cat; (: </dev/tty) 2>/dev/null && echo tty\nprintf %s {shlex.quote(text)}")

    assert (result.status, result.output) == (0, text)
