"""Only the command line tunes the process's memory allocator."""

import platform

import pytest

from tests.running import run_after

SPY = """
import ctypes, sys
class Spy(ctypes.CDLL):
    def mallopt(self, *setting):
        print("mallopt")
ctypes.CDLL = Spy
import histofuse
histofuse.train(sys.argv[2], sys.argv[4], seed=1)
print("library done")
"""


@pytest.mark.extra("torch")
@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="mallopt is glibc's")
def test_training_calls_mallopt_from_the_command_line_and_not_from_python(synthetic, tmp_path):
    recipe = "colour-only+learner.kind=ann+learner.epochs=1"
    done = run_after(SPY, "train", synthetic, "--recipe", recipe, "--out", tmp_path / "m.hfm")
    from_python, from_the_command_line = done.stdout.split("library done")
    assert (done.returncode, "mallopt" in from_python, "mallopt" in from_the_command_line) == (0, False, True)
