"""Kernels are cached where possible, are never stale, and work without a cache."""

import os
import subprocess
import sys

import pytest

CALLER = """
from rarecast._core.jit import kernel
from sample.inner.callee import scaled
from sample.constants import OFFSET

@kernel
def answer(x):
    return scaled(x) + OFFSET
"""
CALLEE = """
from rarecast._core.jit import kernel

@kernel
def scaled(x):
    return 2 * x
"""
# Enough for Numba's index, and too little for the code that it points to.
FULL_DISK = """
import resource, signal
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))
"""


@pytest.fixture
def package(tmp_path):
    folder = tmp_path / "sample"
    (folder / "inner").mkdir(parents=True)
    sources = {"caller": CALLER, "inner/callee": CALLEE, "constants": "OFFSET = 2"}
    for name, source in {"__init__": "", "inner/__init__": "", **sources}.items():
        (folder / f"{name}.py").write_text(source)
    return folder


def run(package, before="", **env):
    """Return a new process's answer for 20, and whether it came from the cache."""
    script = f"{before}\nfrom sample.caller import answer\n"
    script += "print(answer(20), sum(answer.dispatcher.stats.cache_hits.values()))"
    env = os.environ | {"NUMBA_CACHE_DIR": ""} | env
    printed = subprocess.check_output(
        [sys.executable, "-B", "-c", script], cwd=package.parent, env=env
    )
    value, hits = map(int, printed.split())
    return value, bool(hits)


@pytest.mark.parametrize("home_is_writable", [True, False])
def test_a_read_only_install(package, tmp_path, home_is_writable):
    # Put a file where the folder would go: unlike permissions, that also stops root.
    (package / "__pycache__").touch()
    (package / "inner" / "__pycache__").touch()
    home = tmp_path / "home"
    home.mkdir() if home_is_writable else home.touch()
    for cached in [False, True] if home_is_writable else [False]:
        assert run(package, HOME=str(home), XDG_CACHE_HOME=str(home)) == (42, cached)


def test_a_change_in_another_file_reaches_a_cached_kernel(package):
    assert run(package) == (42, False)
    (package / "inner" / "callee.py").write_text(CALLEE.replace("2 * x", "3 * x"))
    assert run(package) == (62, False)
    (package / "constants.py").write_text("OFFSET = 5")
    assert run(package) == (65, False)
    assert run(package) == (65, True)


@pytest.mark.skipif(sys.platform == "win32", reason="has no limit on a file's size")
def test_a_failed_cache_write_neither_raises_nor_leaves_stale_code(package):
    run(package)
    (package / "caller.py").write_text(CALLER.replace("+ OFFSET", "- OFFSET"))
    assert run(package, FULL_DISK) == (38, False)
    assert run(package) == (38, False)


def test_a_damaged_cache_is_replaced(package):
    run(package)
    [index], [code] = package.glob("*/caller*.nbi"), package.glob("*/caller*.nbc")
    # This byte is in the machine code, so the file still unpickles.
    content = bytearray(code.read_bytes())
    content[400] ^= 0xFF
    code.write_bytes(content)
    assert run(package) == (42, False)
    index.write_bytes(index.read_bytes()[:40])
    assert run(package) == (42, False)
    assert run(package) == (42, True)


def test_an_unreadable_cache_is_ignored(package):
    run(package)
    [index] = package.glob("*/caller*.nbi")
    index.unlink()
    index.mkdir()
    assert run(package) == (42, False)
