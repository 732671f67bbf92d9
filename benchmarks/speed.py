"""histofuse beside its peers, as whole processes with an empty feature cache.

    python -m benchmarks.speed DATA [SECTION…]

DATA holds `breakhis` and `idc` folders. Set TIATOOLBOX_PYTHON to the Python of an environment that has TIAToolbox
to measure against it too.
"""

import json
import os
import sys
import tempfile
from collections import defaultdict
from functools import cached_property
from pathlib import Path
from statistics import median

import pandas as pd

from benchmarks.inputs import slide_of_fields, varied_copies
from benchmarks.processes import forget, heading, ours, peer, report, timed

FIELDS, TILES_A_SIDE = 800, 48
BLOCK14 = "densenet201+layers=block14+pooling=flatten"


class Bench:
    def __init__(self, data, work):
        self.data, self.work = data, work

    @cached_property
    def fields(self):
        return varied_copies(self.data / "breakhis", self.work / "fields", FIELDS)

    def model(self, recipe, data):
        path = self.work / "model.hfm"
        ours("train", data, "--recipe", recipe, "--out", path, "--overwrite")
        return path

    def evaluate(self):
        runs = {}
        for recipe, precision in (("densenet-glcm", "full"), ("densenet-glcm", "fast"), ("default", "full")):
            command = [
                "evaluate",
                self.fields,
                "--recipe",
                recipe,
                "--precision",
                precision,
                "--out",
                self.work / "run",
            ]
            few = pd.read_csv(self.fields).groupby("patient").head(1)
            few.to_csv(self.fields.with_name("few.csv"), index=False)
            ours(command[0], self.fields.with_name("few.csv"), *command[2:])  # exports the network, once
            forget()
            runs[recipe, precision] = ours(*command).seconds
            assert json.loads((self.work / "run" / "metrics.json").read_text())["run"]["from_cache"] == 0
            if len(runs) == 1:
                first, again = runs[recipe, precision], ours(*command).seconds
                script = peer("ordinary_script", self.fields).seconds
        for (recipe, precision), seconds in runs.items():
            report(
                f"`evaluate`, {FIELDS} fields, `{recipe}`, {precision}",
                f"{seconds:.1f} s",
                f"ordinary script {script:.1f} s",
                script / seconds,
            )
        report("`densenet-glcm` again, cached", f"{again:.1f} s", f"its first run {first:.1f} s", first / again)

    def predict(self):
        image = next((self.data / "breakhis").rglob("*.png"))
        model, runs = self.model("densenet-glcm", self.data / "breakhis"), defaultdict(list)
        for _ in range(5):
            for precision in ("full", "fast"):
                forget()
                runs[precision].append(
                    ours("predict", model, image, "--precision", precision, "--out", self.work / "p.csv")
                )
            runs["script"].append(peer("ordinary_script", image))
        full, fast, script = (median(run.seconds for run in own) for own in runs.values())
        report("`predict`, one field", f"{full:.2f} s", f"timm script {script:.2f} s", script / full)
        report("`predict`, one field, fast", f"{fast:.2f} s", f"full {full:.2f} s", full / fast)

    def network(self):
        _, rate, limit = self._rates("network")
        report("DenseNet201 to block14", f"{rate:.0f} GFLOP/s", f"matrix products {limit:.0f}", rate / limit)

    def extraction(self):
        folder, mine = self.fields.parent, {}
        for precision in ("full", "fast"):
            options = ["--feature", BLOCK14, "--precision", precision, "--out", self.work / "f.parquet"]
            ours("features", next(folder.rglob("*.png")), *options)
            forget()
            mine[precision] = ours("features", folder, *options).seconds
        for name, seconds in self._peers(folder).items():
            for precision, own in mine.items():
                report(
                    f"`features`, {FIELDS} fields, {precision}",
                    f"{own:.1f} s",
                    f"{name} {seconds:.1f} s",
                    seconds / own,
                )

    def slide(self):
        slide, tiles = slide_of_fields(self.data / "breakhis", self.work / "slide.tif", TILES_A_SIDE), TILES_A_SIDE**2
        training = varied_copies(self.data / "breakhis", self.work / "tiles", 200, crop=224)
        model = self.model("densenet-glcm+features.texture=none", training)
        forget()
        before = self._rates("network")[0]
        seconds = ours("slide", model, slide, "--model-mpp", 0.5, "--out", self.work / "map").seconds
        # We pass over the few tiles with no tissue, and the peers do not, so rates are compared.
        mapped = pd.read_csv(self.work / "map" / "summary.csv")["tiles"][0]
        rates = {"bare encoder": (before + self._rates("network")[0]) / 2}  # a machine's speed drifts
        rates |= {name: tiles / theirs for name, theirs in self._peers(slide).items()}
        for name, rate in rates.items():
            mine = mapped / seconds
            report(f"`slide`, {mapped:,} tiles", f"{mine:.1f} a second", f"{name} {rate:.1f}", mine / rate)

    def training(self):
        folder = varied_copies(self.data / "idc", self.work / "patches", 6400).parent
        rounds = []
        for _ in range(3):
            forget("checkpoints")
            theirs = max(float(peer("usual_training", folder, workers).output) for workers in (0, 2))
            rounds.append((*self._rates("training", folder), theirs))
        mine, theirs = map(median, zip(*rounds, strict=True))
        report("Training `1-cnn`", f"{mine:,.0f} images a second", f"usual script {theirs:,.0f}", mine / theirs)

    def _rates(self, *arguments):
        return [float(word) for word in timed(sys.executable, "-m", "benchmarks.in_process", *arguments).output.split()]

    def _peers(self, source):
        seconds = {"tuned timm loop": peer("tuned_loop", source, self.work / "f.npy").seconds}
        if python := os.environ.get("TIATOOLBOX_PYTHON"):
            seconds["TIAToolbox"] = peer(
                "with_tiatoolbox", source, tempfile.mkdtemp(dir=self.work), python=python
            ).seconds
        return seconds


if __name__ == "__main__":
    data, *sections = sys.argv[1:] or sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as work:
        os.environ["HISTOFUSE_CACHE"] = f"{work}/cache"
        bench = Bench(Path(data).resolve(), Path(work))
        heading()
        for section in sections or ["evaluate", "predict", "network", "extraction", "slide", "training"]:
            getattr(bench, section)()
