"""Time and memory of `evaluate` and `audit` on a cohort, and on one ten times as large.

python -m benchmarks.scale IDC_FOLDER [RECIPE] [IMAGES]
"""

import json
import os
import sys
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.inputs import varied_copies
from benchmarks.processes import forget, heading, ours, report


def main(data, recipe="default", images=220_000):
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        os.environ["HISTOFUSE_CACHE"] = f"{work}/cache"
        tables = {int(images): varied_copies(data, work / "patches", int(images))}
        for count in (int(images) // 10, 1000):
            tables[count] = work / "patches" / f"{count}.csv"
            pd.read_csv(tables[int(images)], nrows=count).to_csv(tables[count], index=False)
        large, small, few = tables
        heading()
        for command in (["evaluate", "--recipe", recipe], ["audit"]):
            runs = {}
            for count in (few, small, large):  # the first exports the network
                forget()
                runs[count] = ours(*command, tables[count], "--out", work / "out")
            texts = [
                f"{count:,} patches: {runs[count].seconds:.0f} s, {runs[count].peak_gb:.1f} GB"
                for count in (large, small)
            ]
            report(f"`{' '.join(command)}`", *texts, runs[large].seconds / runs[small].seconds)
            if command[0] == "evaluate":
                metrics = json.loads((work / "out" / "metrics.json").read_text())
                print(f"From the cache: {metrics['run']['from_cache']}. {metrics['notes']}", file=sys.stderr)


if __name__ == "__main__":
    main(*sys.argv[1:] or sys.exit(__doc__))
