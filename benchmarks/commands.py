"""Every command, cold and cached, as a process and as a Python call, on the sample and on ten times as much.

    python -m benchmarks.commands BREAKHIS_FOLDER [RECIPE]

The usual recipe has no network, so that the time of everything else shows.
"""

import os
import shlex
import sys
import tempfile
import time
from pathlib import Path

import histofuse
from benchmarks.inputs import varied_copies
from benchmarks.processes import forget, ours
from histofuse.workflows.options import command_line


def calls(data, recipe, work):
    """The name, arguments and options of each."""
    model = work / "m.hfm"
    if data.suffix == ".csv":
        yield "train", [data], {"recipe": recipe, "overwrite": True, "out": model}
        yield "evaluate", [data], {"recipe": recipe, "out": work / "out"}
        yield "compare", [data], {"recipes": [recipe, "colour-only"], "out": work / "out"}
        yield "audit", [data], {"out": work / "out"}
    else:
        yield "explain", [model, data], {"out": work / "out"}
    yield "predict", [model, data], {"out": work / "p.csv"}
    yield "features", [data], {"features": ["glcm4"], "out": work / "f.csv"}


def seconds(name, arguments, options):
    found = []
    for in_python in (False, True):
        forget()
        for _cold_and_then_cached in range(2):
            started = time.perf_counter()
            if in_python:
                getattr(histofuse, name)(*arguments, **options)
            else:
                ours(*shlex.split(command_line(name, arguments, options))[1:])
            found.append(time.perf_counter() - started)
    return found


def main(sample, recipe="three-channel"):
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        os.environ["HISTOFUSE_CACHE"] = f"{work}/cache"
        inputs = {count: varied_copies(sample, work / str(count), count) for count in (225, 2250)}
        histofuse.demo(work / "demo")  # so that the first Python call does not pay for the imports
        print("| Command | Fields | Process, cold | Cached | Python, cold | Cached |\n|---|---|---|---|---|---|")
        for count, data in (inputs | {1: next((work / "225").rglob("*.png"))}).items():
            for call in calls(data, recipe, work):
                print(f"| `{call[0]}` | {count:,} | {' | '.join(f'{own:.2f}' for own in seconds(*call))} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:] or sys.exit(__doc__))
