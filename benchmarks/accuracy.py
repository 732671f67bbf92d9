"""The figures of docs/results.md: five seeds of five folds of whole patients, on each sample.

python -m benchmarks.accuracy DATA [RECIPE…]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

import histofuse
from benchmarks.inputs import varied_copies

SETS = {"breakhis": "balanced_patient_accuracy", "pcam": "auc", "idc": "auc"}
SEEDS = range(5)


def scores(data, recipes):
    """Each cell is the mean over the seeds, and the mean of their 95% intervals."""
    print("| Recipe | Data | Balanced patient accuracy | AUC | Marked ok | Error if ok | Error of all | Unfamiliar |")
    print("|---" * 8 + "|")
    for recipe in recipes:
        for name in SETS:
            runs = [histofuse.evaluate(data / name, recipe, seed=seed).metrics for seed in SEEDS]
            cells = [
                "{:.3f} ({:.3f} to {:.3f})".format(
                    *np.mean([list(run["overall"]["scores"][score].values()) for run in runs], axis=0)
                )
                for score in ("balanced_patient_accuracy", "auc")
            ]
            ok, unfamiliar = (
                np.array([run["by_status"][status]["share"] for run in runs]) for status in ("ok", "unfamiliar")
            )
            right_if_ok = (
                ok @ [run["by_status"]["ok"]["image_accuracy"]["value"] or 0 for run in runs] / (ok.sum() or np.nan)
            )
            right = np.mean([run["overall"]["scores"]["image_accuracy"]["value"] for run in runs])
            cells += [f"{share:.1%}" for share in (ok.mean(), 1 - right_if_ok, 1 - right, unfamiliar.mean())]
            print(f"| `{recipe}` | {name} | {' | '.join(cells)} |", flush=True)


def agreement(data, recipe):
    for name in SETS:
        full, fast = (
            histofuse.evaluate(data / name, recipe, precision=own).predictions["predicted"] for own in ("full", "fast")
        )
        print(
            f"{recipe}, {name}: fast and full precision differ on {(full != fast).sum()} of {len(full):,} labels",
            flush=True,
        )


def approximation(data, recipe):
    """The exact SVM beside Nyström, on the IDC sample and on enough varied copies for the solver to change."""
    with tempfile.TemporaryDirectory() as folder:
        cohorts = {"idc": data / "idc"}
        cohorts |= {
            f"{name}, varied": varied_copies(data / name, Path(folder, name), 14_000) for name in ("idc", "pcam")
        }
        for name, cohort in cohorts.items():
            for most_exact in (20_000, 1):
                run = histofuse.evaluate(cohort, recipe, split="holdout", settings={"learner.most_exact": most_exact})
                print(
                    recipe,
                    name,
                    run.metrics["models"][0]["solver"],
                    run.metrics["overall"]["scores"]["auc"],
                    flush=True,
                )


def strangers(data, recipe):
    model = histofuse.train(data / "breakhis", recipe)
    for name in ("pcam", "idc"):
        table = histofuse.predict(model, data / name).table
        print(f"A BreaKHis {recipe} model on {name}: {table['reason'].value_counts().to_dict()}", flush=True)


if __name__ == "__main__":
    folder, *chosen = sys.argv[1:] or sys.exit(__doc__)
    scores(Path(folder), chosen or ["colour-only", "three-channel", "densenet-glcm", "default", "accurate"])
    if not chosen:
        strangers(Path(folder), "default")
        for checked in ("densenet-glcm", "default"):
            agreement(Path(folder), checked)
        for checked in ("three-channel", "default"):
            approximation(Path(folder), checked)
