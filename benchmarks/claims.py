"""Try to falsify what histofuse says of its statuses, thresholds and intervals: the figures of docs/results.md.

python -m benchmarks.claims DATA [statuses|laboratory|sensitivity|intervals …]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import histofuse
from histofuse.cohort.loading import load_cohort

HEADLINE = "balanced_patient_accuracy"


def table_of(folder):
    cohort = load_cohort(folder)
    return cohort.table[["label", "patient"]].assign(path=[image.path for image in cohort.images])


def saved(table, scratch):
    table.to_csv(scratch / "cases.csv", index=False)
    return scratch / "cases.csv"


def parted(table, patients):
    return table[table["patient"].isin(patients)], table[~table["patient"].isin(patients)]


def answered(model, table):
    return histofuse.predict(model, table["path"]).table.assign(label=table["label"].to_numpy())


def statuses(data, scratch):
    """Train on 110 IDC patients and answer the other 40, ten times."""
    table, parts = table_of(data / "idc"), []
    for seed in range(10):
        train, test = parted(table, np.random.default_rng(seed).choice(table["patient"].unique(), 110, replace=False))
        parts.append(answered(histofuse.train(saved(train, scratch)), test))
    answers = pd.concat(parts)
    ok = answers["status"] == "ok"
    print(f"IDC, new patients: {ok.mean():.0%} of {len(answers):,} answers are ok")
    for name, own in answers[ok].groupby("predicted"):
        wrong, others = (own["label"] != name).sum(), (answers["label"] != name).sum()
        print(f"  {name}: {len(own):,}, {wrong / len(own):.1%} wrong, given to {wrong / others:.1%} of the other class")


def laboratory(data, scratch):
    """A model of BACH, with every image as a patient so that it can earn `ok`, on two other laboratories."""
    fields = sorted((data / "bach").rglob("*.jpg"))
    labels = ["benign" if field.parent.name in ("benign", "normal") else "malignant" for field in fields]
    model = histofuse.train(saved(pd.DataFrame({"path": fields, "label": labels, "patient": fields}), scratch))
    print(model.statements()[-1])
    for name in ("breakhis", "ucsb"):
        answers = histofuse.predict(model, data / name).table
        print(f"On {name}: {answers['status'].value_counts().to_dict()}; {answers['reason'].value_counts().to_dict()}")


def sensitivity(data, scratch):
    """Ask for 95%, and measure it on the patients who were not drawn."""
    for name, count, draws in (("breakhis", 19, 40), ("idc", 60, 10), ("idc", 110, 10)):
        table, found = table_of(data / name), []
        for seed in range(draws):
            train, test = parted(table, np.random.default_rng(seed).choice(table["patient"].unique(), count, False))
            model = histofuse.train(saved(train, scratch), sensitivity=0.95)
            answers = answered(model, test)
            right = (answers["predicted"] == answers["label"]).groupby(answers["label"]).mean()
            found.append((right["malignant"], right.get("benign", np.nan), model.predictor.trust.sensitivity_shown))
        got, specificity, shown = np.transpose(found)
        print(
            f"{name}, {count} patients, {draws} draws: sensitivity {got.mean():.1%}, under 90% in {(got < 0.9).sum()}, "
            f"under its stated bound (mean {shown.mean():.1%}) in {(got < shown).sum()}; "
            f"specificity {np.nanmean(specificity):.1%}"
        )


def intervals(data, scratch, cohorts=200):
    """How often a 95% interval misses: chance under random labels, and the score on other patients under real ones."""
    table = table_of(data / "idc")
    for count in (10, 30):
        misses = []
        for seed in range(cohorts):
            random = np.random.default_rng([1, seed, count])
            chosen = random.choice(table["patient"].unique(), count, replace=False)
            train, rest = parted(table, chosen)
            coins = dict(zip(chosen, np.resize(["benign", "malignant"], count), strict=True))
            null = histofuse.evaluate(saved(train.assign(label=train["patient"].map(coins)), scratch)).metrics
            cases = {"chance": (null["overall"]["scores"][HEADLINE], 0.5), "colour": (null["ahead_of_colour"], 0)}
            cases["chance AUC"] = null["overall"]["scores"]["auc"], 0.5
            real = histofuse.evaluate(saved(train, scratch)).metrics["overall"]["scores"]
            answers = answered(histofuse.train(saved(train, scratch)), rest)
            right = (answers["predicted"] == answers["label"]).groupby([answers["label"], rest["patient"].to_numpy()])
            cases["others"] = real[HEADLINE], right.mean().groupby(level=0).mean().mean()
            cases["others' AUC"] = real["auc"], roc_auc_score(answers["label"], answers["p_malignant"])
            misses.append({name: not own["low"] <= truth <= own["high"] for name, (own, truth) in cases.items()})
        print(f"{count} patients, misses in {cohorts} cohorts: {pd.DataFrame(misses).sum().to_dict()}", flush=True)


if __name__ == "__main__":
    folder, *chosen = sys.argv[1:] or sys.exit(__doc__)
    for check in (statuses, laboratory, sensitivity, intervals):
        if check.__name__ in chosen or not chosen:
            with tempfile.TemporaryDirectory() as temporary:
                check(Path(folder).resolve(), Path(temporary))
