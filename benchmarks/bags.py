"""The figures of docs/slides.md: learning from one label a slide, and from a tile's neighbours.

python -m benchmarks.bags DATA [gap|samples|neighbours|speed|memory …]
"""

import json
import sys
import tempfile
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import histofuse
from benchmarks.bag_draws import draw_bags
from benchmarks.claims import answered, parted, saved, table_of
from benchmarks.processes import ours, peer

DRAWS = range(1000, 1010)  # the learners were tuned on other seeds


def auc_text(result):
    return "{value:.3f} ({low:.2f} to {high:.2f})".format(**result.metrics["overall"]["scores"]["auc"])


def gap(data, scratch):
    """Slide AUC from bags, between that of tile models whose labels are inherited and true."""
    for name in ("idc", "pcam"):
        patches, aucs = table_of(data / name), []
        for seed in DRAWS:
            bags = draw_bags(patches, seed, reuse=False)
            truth, own = bags.groupby("slide")["label"].first() == "malignant", []
            for labels in ("label", "truth"):
                table = saved(bags.assign(label=bags[labels]), scratch)
                tiles = histofuse.evaluate(table, "default+context=false").predictions.merge(bags[["path", "slide"]])
                peaks = tiles.groupby("slide")["p_malignant"].apply(lambda own: own.nlargest(3).mean())
                own.append(roc_auc_score(truth, peaks))
            scores = histofuse.evaluate(saved(bags, scratch), bag="slide").metrics["overall"]["scores"]
            aucs.append([*own, scores["auc"]["value"], len(truth)])
        (inherited, true, learned, count), spread = np.mean(aucs, axis=0), np.std(aucs, axis=0, ddof=1)[:3].round(3)
        print(
            f"{name}, {count:.0f} bags: inherited {inherited:.3f}, true {true:.3f}, bags {learned:.3f} "
            f"(deviations {spread}); {(learned - inherited) / (true - inherited):.0%} of the gap"
        )


def samples(data, scratch):
    slides = data / "tcga-brca/slides.csv"
    for recipe in ("default", "attention"):
        result = histofuse.evaluate(data / "idc-bags/bags.csv", recipe, bag="slide")
        tiles = roc_auc_score(result.tiles["path"].str.contains("class1"), result.tiles["p_malignant"])
        print(f"{recipe}, idc-bags: {auc_text(result)}, tiles {tiles:.3f}")
        print(f"{recipe}, tcga-brca: {auc_text(histofuse.evaluate(slides, recipe, positive='lobular', repeats=5))}")
    by_site = histofuse.evaluate(slides, positive="lobular", repeats=5, group="site")
    print(f"default, tcga-brca by site: {auc_text(by_site)}")


def neighbours(data, scratch):
    """Train on the IDC sample and two whole sections, and answer the third."""
    dense = table_of(data / "idc-dense")
    sparse, parts = parted(table_of(data / "idc"), dense["patient"])[1], []
    for patient in dense["patient"].unique():
        test, train = parted(dense, [patient])
        parts.append(answered(histofuse.train(saved(pd.concat([sparse, train]), scratch)), test))
    for own in (*parts, pd.concat(parts)):
        alone, together = (roc_auc_score(own["label"], own[column]) for column in ("own_malignant", "p_malignant"))
        print(f"{len(own):,} tiles: AUC {alone:.3f} alone, {together:.3f} with neighbours")


def speed(data, scratch):
    table = data / "tcga-brca/slides.csv"
    mine, usual = ours("evaluate", table, "--positive", "lobular", "--out", scratch), peer("usual_attention", table)
    auc = json.loads((scratch / "metrics.json").read_text())["overall"]["scores"]["auc"]["value"]
    print(f"histofuse {mine.seconds:.1f} s, AUC {auc:.3f}; the usual script {usual.seconds:.1f} s, AUC {usual.output}")


def memory(data, scratch):
    """300 synthetic bags of 5,000 × 768, half of which have a focus of 1% of their tiles."""
    random, rows = np.random.default_rng(0), []
    for number in range(300):
        values = random.standard_normal((5000, 768), dtype=np.float32) + 0.3 * random.standard_normal(768, np.float32)
        values[:50, :64] += number % 2
        with h5py.File(scratch / f"{number}.h5", "w") as file:
            file["features"] = values
        rows.append((f"{number}.h5", number % 2, number))
    run = ours("evaluate", saved(pd.DataFrame(rows, columns=["path", "label", "patient"]), scratch), "--out", scratch)
    auc = json.loads((scratch / "metrics.json").read_text())["overall"]["scores"]["auc"]["value"]
    print(f"300 bags of 5,000 × 768: {run.seconds:.0f} s, {run.peak_gb:.2f} GB, AUC {auc:.3f}")


if __name__ == "__main__":
    folder, *chosen = sys.argv[1:] or sys.exit(__doc__)
    for check in (gap, samples, neighbours, speed, memory):
        if check.__name__ in chosen or not chosen:
            with tempfile.TemporaryDirectory() as temporary:
                check(Path(folder).resolve(), Path(temporary))
