"""Kernels are cached where they can be, and work where they cannot."""

import os
import subprocess
import sys

import pytest

MODULE = """
from rarecast._core.jit import kernel

@kernel
def double(x):
    return 2 * x

print(double(21), sum(double.stats.cache_hits.values()))
"""


@pytest.mark.parametrize(("home_is_writable", "hits"), [(True, "1"), (False, "0")])
def test_a_read_only_install(tmp_path, home_is_writable, hits):
    # A file in a folder's place stops even root, whom permissions would not.
    (tmp_path / "module.py").write_text(MODULE)
    (tmp_path / "__pycache__").touch()
    home = tmp_path / "home"
    home.mkdir() if home_is_writable else home.touch()
    env = os.environ | {"HOME": str(home), "XDG_CACHE_HOME": str(home), "NUMBA_CACHE_DIR": ""}
    for expected in ["0", hits] if home_is_writable else [hits]:
        printed = subprocess.check_output([sys.executable, "module.py"], cwd=tmp_path, env=env)
        assert printed.decode().split() == ["42", expected]
