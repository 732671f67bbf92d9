"""Every command, cold and cached, as a process and as a Python call, on the sample and on ten times as much.

    python -m benchmarks.commands BREAKHIS_FOLDER [RECIPE]

The usual recipe has no network, so that the time of everything else shows.
"""

import math
import os
import shlex
import sys
import tempfile
import time
from pathlib import Path

import histofuse
from benchmarks.inputs import slide_of_fields, varied_copies
from benchmarks.processes import forget, ours
from histofuse.workflows.options import command_line


def calls(sample, count, recipe, work):
    """The name, arguments and options of each, for so many fields."""
    model, out, table = work / "m.hfm", work / "out", varied_copies(sample, work / str(count), count)
    if count > 1:
        yield "train", [table], {"recipe": recipe, "overwrite": True, "out": model}
        yield "evaluate", [table], {"recipe": recipe, "out": out}
        yield "compare", [table], {"recipes": [recipe, "colour-only"], "out": out}
        yield "audit", [table], {"out": out}
        yield "reproduce", ["three-channel", table], {"tables": ["3"], "rows": ["GLCM1", "GLCM4"], "out": out}
        slide = slide_of_fields(sample, work / f"{count}.tif", math.sqrt(count * 700 * 460) / 224)
        yield "slide", [model, slide], {"model_mpp": 0.5, "out": out}
    if count < 1000:
        yield "explain", [model, table], {"out": out}
    yield "predict", [model, table], {"out": work / "p.csv"}
    yield "features", [table], {"features": ["glcm4"], "out": work / "f.csv"}


def seconds(name, arguments, options):
    found = []
    for in_python in (False, True):
        forget("features", "copies", "reproductions")
        for _cold_and_then_cached in range(2):
            started = time.perf_counter()
            if in_python:
                getattr(histofuse, name)(*arguments, **options)
            else:
                ours(*shlex.split(command_line(name, arguments, options))[1:], "--overwrite")
            found.append(time.perf_counter() - started)
    return found


def main(sample, recipe="three-channel"):
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        os.environ["HISTOFUSE_CACHE"] = f"{work}/cache"
        histofuse.demo(work / "demo", recipe)  # so that the first Python call does not pay for the imports
        print("| Command | Fields | Process, cold | Cached | Python, cold | Cached |\n|---|---|---|---|---|---|")
        for count in (225, 2250, 1):
            for call in calls(Path(sample), count, recipe, work):
                print(f"| `{call[0]}` | {count:,} | {' | '.join(f'{own:.2f}' for own in seconds(*call))} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:] or sys.exit(__doc__))
