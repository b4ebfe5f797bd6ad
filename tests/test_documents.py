import gzip
import os

import msgspec
import pytest

from aitia import documents, files
from aitia.errors import InputError, TooLarge


class Port(msgspec.Struct, forbid_unknown_fields=True):
    speed: float = 0
    enabled: bool = True


class Device(msgspec.Struct, forbid_unknown_fields=True):
    name: str
    ports: dict[str, Port | None] = {}


def read(tmp_path, content):
    path = tmp_path / "device.yaml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return documents.read(path, Device)


@pytest.mark.parametrize("name", ["NO", "010", "1.10", "2024-01-01", "1:30", "on"])
def test_names_that_look_like_other_types_stay_as_typed(tmp_path, name):
    assert read(tmp_path, f"name: {name}").name == name


def test_numbers_booleans_and_merges(tmp_path):
    device = read(tmp_path, "name: a\nports:\n  0: &p {speed: 1e3, enabled: false}\n  1: {<<: *p, speed: 2}")
    assert device.ports == {"0": Port(1000, False), "1": Port(2, False)}


def test_what_has_one_reading_is_forgiven(tmp_path):
    device = read(
        tmp_path, 'Name:\u00a0"\\ud83d\\udd0c"\nPORTS:\n\u00a0 a: {Enabled: no, speed: }\n  b: {enabled: On}'
    )
    assert device == Device("\U0001f50c", {"a": Port(0, False), "b": Port(0, True)})


def test_gzipped_json_from_windows(tmp_path):
    assert read(tmp_path, gzip.compress('\ufeff{\r\n\t"name": "é"\r\n}'.encode())).name == "é"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("name: a\nports: {x: {sped: 1}}", "unknown key 'sped' in ports.*nearest is 'speed'"),
        ("name: a\nports:\n  x: {}\n  y:\n    speed: 1:30", r"line 5: ports\.y\.speed: .*plain number"),
        ("name: a\nports: {x: {speed: 010}}", "line 2: .*leading zeros"),
        ("name: a\nName: b", "line 2: the keys 'name' and 'Name' mean the same"),
        ("name: !env NAME", "line 1: the YAML tag !env"),
        ("name: a\nports:\n\tx: {}", "line 3: .*not tabs"),
        ("name: *down", "line 1: .*no earlier anchor"),
        ("name: a\nname: b", "'name' appears twice"),
        ("name: a\nports: [", "line 3: not valid YAML"),
        ("name: a\nports: {x: {speed: fast}}", "speed: Expected `float`"),
        ("name: a\n---\nname: b", "2 YAML documents"),
        ("", "missing required field `name`"),
        (b"#\nname: \xe9", "line 2: not UTF-8"),
        (gzip.compress(b"name: a", mtime=0)[:-9], "damaged gzip"),
    ],
)
def test_errors_name_the_file_and_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=f"device.yaml.*{message}"):
        read(tmp_path, content)


def test_bombs_are_refused():
    levels = [f"k{i}: &k{i} [{', '.join([f'*k{i - 1}'] * 9)}]" for i in range(1, 12)]
    with pytest.raises(TooLarge, match="aliases swell"):
        documents.parse("\n".join(["k0: &k0 x", *levels]))
    with pytest.raises(TooLarge, match="nested"):
        documents.parse("[" * 60 + "]" * 60)
    with pytest.raises(TooLarge, match="1 MB"):
        files.unpack(gzip.compress(bytes(2**21)), limit=2**20)


def test_a_failed_write_leaves_nothing_behind(tmp_path):
    (tmp_path / "taken").mkdir()
    with pytest.raises(InputError, match="cannot write"):
        files.write_bytes(tmp_path / "taken", b"data")
    assert [path.name for path in tmp_path.iterdir()] == ["taken"]


def test_a_file_keeps_its_permissions_and_its_links_when_it_is_rewritten(tmp_path):
    private, link = tmp_path / "v2.aitia", tmp_path / "current.aitia"
    private.touch(0o600)
    link.symlink_to(private.name)
    files.write_bytes(link, b"new")
    assert (link.is_symlink(), private.read_bytes(), private.stat().st_mode & 0o777) == (True, b"new", 0o600)


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        files.write_bytes(pipe, b"data")
        assert (reader.read(), pipe.is_fifo()) == (b"data", True)
