"""Running the kernels' fallbacks, which a process that has compiled a kernel never chooses."""

from unittest.mock import patch

from rarecast._core import jit


def falling_back():
    return patch.object(jit, "_falls_back", True)
