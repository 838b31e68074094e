import subprocess
import sys

import pytest

from rarecast import UsageError
from rarecast._core.outputs import atomic_output, check_output

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX links, modes and limits")


@pytest.fixture
def earlier(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("earlier")
    return path


def run(script, path):
    start = "import os, sys\nfrom rarecast._core.outputs import atomic_output\n"
    command = [sys.executable, "-c", start + script, str(path)]
    return subprocess.run(command, capture_output=True, text=True)


def test_the_file_changes_only_at_the_end(earlier):
    with atomic_output(earlier) as file:
        file.write(b"new")
        file.flush()
        assert earlier.read_text() == "earlier"
    assert earlier.read_text() == "new"
    assert list(earlier.parent.iterdir()) == [earlier]


def test_a_kill_leaves_the_earlier_file(earlier):
    script = "with atomic_output(sys.argv[1]) as f:\n f.write(b'new'); f.flush(); os._exit(9)"
    assert run(script, earlier).returncode == 9
    assert earlier.read_text() == "earlier"


@posix
@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_a_full_disk_leaves_the_earlier_file_and_names_it(earlier, name):
    earlier = earlier.rename(earlier.with_name(name))
    script = """
import resource, polars as pl
from rarecast._tables.writing import write_table
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
write_table([pl.select(n=pl.int_range(10**5))], sys.argv[1])
"""
    last_line = run(script, earlier).stderr.splitlines()[-1]
    assert last_line == f"OSError: [Errno 27] File too large: '{earlier}'"
    assert earlier.read_text() == "earlier"
    assert list(earlier.parent.iterdir()) == [earlier]


@posix
def test_links_and_modes_survive(earlier):
    earlier.chmod(0o600)
    (link := earlier.with_name("link")).symlink_to(earlier)
    with atomic_output(link) as file:
        file.write(b"new")
    assert link.is_symlink()
    assert (earlier.read_text(), earlier.stat().st_mode & 0o777) == ("new", 0o600)


@posix
def test_an_input_is_never_overwritten_under_any_name(earlier):
    (soft := earlier.with_name("soft")).symlink_to(earlier)
    (hard := earlier.with_name("hard")).hardlink_to(earlier)
    for alias in (earlier, soft, hard, f"{earlier.parent}/./{earlier.name}"):
        with pytest.raises(UsageError, match="overwrite an input"):
            check_output(alias, ["absent.csv", earlier])


@posix
@pytest.mark.parametrize(("mode", "kept"), [("ab", "earlier"), ("wb", "")])
@pytest.mark.parametrize("by_link", [False, True])
def test_an_open_file_is_written_at_its_current_position(earlier, mode, kept, by_link):
    with earlier.open(mode, buffering=0) as log:
        path = f"/dev/fd/{log.fileno()}"
        if by_link:
            earlier.with_name("link.json").symlink_to(path)
            path = earlier.with_name("link.json")
        log.write(b" one")
        with atomic_output(path) as file:
            file.write(b" two")
        log.write(b" three")
        with pytest.raises(UsageError, match="overwrite an input"):
            check_output(path, [earlier])
    assert earlier.read_text() == f"{kept} one two three"


@posix
def test_a_descriptor_that_is_open_for_reading_is_refused(earlier):
    with earlier.open() as file, pytest.raises(UsageError, match="Cannot write /dev/fd"):
        check_output(f"/dev/fd/{file.fileno()}")


@pytest.mark.parametrize(
    ("name", "message"),
    [("", "is a folder"), ("no/out.csv", "does not exist"), ("x" * 300, "too long")],
    ids=range(3),
)
def test_bad_paths_fail_early(tmp_path, name, message):
    with pytest.raises(UsageError, match=message):
        check_output(tmp_path / name)
