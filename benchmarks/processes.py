"""Timing whole processes."""

import os
import platform
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from histofuse.encoders.devices import usable_cores

PEERS = Path(__file__).with_name("peers")


class Timed(NamedTuple):
    seconds: float
    peak_gb: float
    output: str


def timed(*command, **environment):
    """BLAS is left to choose its own kernels, for us and for the peers."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")}
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        started = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=errors, env=inherited | environment)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0), errors.seek(0)
        if process.returncode:
            sys.exit(f"{command} failed:\n{errors.read()[-3000:]}")
        return Timed(seconds, usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6 / 1.024), output.read())


def ours(*arguments):
    return timed(sys.executable, "-m", "histofuse", *arguments)


def peer(name, *arguments, python=sys.executable):
    # A peer's weights are already here, and it must not call home.
    quiet = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "NO_ALBUMENTATIONS_UPDATE": "1"}
    return timed(python, PEERS / f"{name}.py", *arguments, **quiet)


def forget(*parts):
    """Empty parts of the benchmark's own cache. Exported networks and compiled kernels stay, as weights do."""
    for part in parts or ["features", "copies"]:
        for file in Path(os.environ["HISTOFUSE_CACHE"], part).glob("*"):
            file.unlink()


def heading():
    facts = Path("/proc/cpuinfo")
    names = (
        [line.partition(": ")[2] for line in facts.read_text().splitlines() if "model name" in line]
        if facts.exists()
        else []
    )
    print(f"{names[0] if names else platform.processor()}, {usable_cores()} cores\n")
    print("| What | histofuse | Against | Ratio |\n|---|---|---|---|", flush=True)


def report(what, mine, against, ratio):
    print(f"| {what} | {mine} | {against} | {ratio:.2f} |", flush=True)
