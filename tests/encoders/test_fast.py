"""bfloat16 through OpenVINO."""

import subprocess
import sys

import numpy as np
import pytest

from histofuse.encoders.devices import Hardware, choose_hardware
from histofuse.encoders.runners import Runner
from histofuse.encoders.store import cut_encoder
from histofuse.images.reading import read_image

FAST = Hardware("cpu", "fast")

pytestmark = pytest.mark.skipif(choose_hardware("cpu", "fast") != FAST, reason="this CPU has no bfloat16 instructions")

FIRST_CALLS_TOGETHER = """
import sys, threading
import numpy as np
from histofuse.encoders.openvino_runner import openvino_run
from histofuse.encoders.store import cut_encoder

sys.setswitchinterval(1e-6)
run, together = openvino_run(cut_encoder("densenet201", ["transition1"], 64), 1), threading.Barrier(8)
for _ in range(8):
    threading.Thread(target=lambda: (together.wait(), run(np.zeros((1, 64, 64, 3), np.uint8)), print("*"))).start()
"""


def test_it_is_close_to_full_precision(synthetic_files):
    network, pixels = (
        cut_encoder("densenet201", ["transition1"], 64),
        np.stack([read_image(f) for f in synthetic_files[:3]]),
    )
    (full,) = Runner(network, Hardware())(pixels)
    for _compiled_and_then_cached in range(2):
        (fast,) = Runner(network, FAST)(pixels)
        assert 0 < np.linalg.norm(fast - full) < 0.03 * np.linalg.norm(full)


def test_threads_that_start_together_do_not_deadlock():
    cut_encoder("densenet201", ["transition1"], 64)
    command = [sys.executable, "-c", FIRST_CALLS_TOGETHER]
    for _ in range(6):  # about every other process hangs if the first call is left to the threads
        done = subprocess.run(command, capture_output=True, timeout=60)
        assert done.stdout.count(b"*") == 8, done.stderr
