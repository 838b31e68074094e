"""Tables in archives and compressed files."""

import struct
import zipfile

import pyarrow as pa
import pytest

from rarecast import read_table
from tests.tables.samples import failure


@pytest.mark.parametrize(("offset", "value", "cause"), [(8, 1, "password"), (10, 9, "feature")])
def test_a_zip_that_is_locked_or_has_another_compression(tmp_path, offset, value, cause):
    with zipfile.ZipFile(path := tmp_path / "t.zip", "w") as archive:
        archive.writestr("t.csv", "a\n1\n")
    content = bytearray(path.read_bytes())
    content[content.index(b"PK\1\2") + offset] = value
    path.write_bytes(content)
    assert cause in (said := failure(path))
    assert "damaged" not in said


@pytest.mark.parametrize("name", ["licences.csv", "license_plates.txt", "data/Licensees.tsv"])
def test_a_table_in_a_zip_may_be_about_licences(tmp_path, name):
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        archive.writestr(name, "holder\n7\n")
        archive.writestr("LICENSE.txt", "Use it freely.")
    assert read_table(tmp_path / "t.zip")["holder"].to_list() == [7]


@pytest.mark.parametrize("codec", ["zstd", "lz4"])
def test_skippable_frames_may_come_first(write, codec):
    skipped = struct.pack("<II", 0x184D2A5E, 21) + bytes(21) + struct.pack("<II", 0x184D2A50, 0)
    packed = pa.compress(b"x,y\n5,6\n", codec, asbytes=True)
    assert read_table(write(skipped + packed, "t")).rows() == [(5, 6)]
