"""--group holds out whole values of a column, and `audit` says when that matters."""

import h5py
import numpy as np
import pandas as pd
import pytest

import histofuse
from histofuse.cohort.groups import linked_groups
from histofuse.cohort.loading import load_cohort
from histofuse.cohort.options import DataOptions, SplitOptions
from histofuse.cohort.splits import split_cohort
from histofuse.errors import DataError, OptionError, SplitError

BY_SITE = DataOptions(group="Hospital")


@pytest.fixture
def frame():
    rows = np.arange(96)
    return pd.DataFrame(
        {"path": [f"{row}.png" for row in rows], "label": rows // 2 % 2, "patient": rows // 2, "hospital": rows // 12}
    )


@pytest.mark.parametrize("split", [SplitOptions(repeats=2), SplitOptions("holdout", repeats=3)])
@pytest.mark.parametrize("has_patients", [True, False])
def test_no_site_and_no_patient_is_on_both_sides(frame, split, has_patients):
    frame.loc[0, "hospital"] = 7  # this patient was seen at two
    cohort = load_cohort(frame if has_patients else frame.drop(columns="patient"), BY_SITE)
    assert linked_groups(cohort, None).max() + 1 == 8 - has_patients
    given = frame.set_index("path").loc[cohort.table["path"]]
    for fold in split_cohort(cohort, split):
        for name in ["hospital", "patient"][: 1 + has_patients]:
            assert set(given[name].iloc[fold.train]).isdisjoint(given[name].iloc[fold.test])


def test_what_cannot_hold_sites_out_is_refused(frame, tmp_path):
    def split(table, options=SplitOptions()):  # noqa: B008
        return split_cohort(load_cohort(table, BY_SITE), options)

    with pytest.raises(SplitError, match=r"3 values of Hospital with .* too few for 5 folds. Pass --folds 3"):
        split(frame[:36])
    with pytest.raises(SplitError, match="each class in at least two"):
        split(frame.assign(hospital=frame["label"]))
    with pytest.raises(SplitError, match=r"share a patient .* count as one\n  a, b"):
        split(frame.assign(hospital=["a", "b"] * 48))
    with pytest.raises(SplitError, match="1 value of Hospital on both sides\n  0"):
        split(frame.assign(split=["test"] * 4 + ["train"] * 92), SplitOptions("official"))
    with pytest.raises(OptionError, match="split of images"):
        split(frame, SplitOptions("image"))
    with pytest.raises(DataError, match="no Hospital\n  row 5"):
        split(frame.assign(hospital=frame["hospital"].where(frame.index != 5)))
    with pytest.raises(DataError, match="no column 'Hospital'"):
        split(frame.drop(columns="hospital"))
    with pytest.raises(DataError, match="a bag has one Hospital"):
        load_cohort(frame.assign(hospital=frame.index), DataOptions(group="Hospital", bag="patient"))
    with pytest.raises(OptionError, match="no table"):
        load_cohort(tmp_path, BY_SITE)


@pytest.mark.parametrize("telling", [True, False])
def test_audit_of_feature_files_finds_a_site_that_tells_the_label(tmp_path, telling):
    random, rows = np.random.default_rng(0), np.arange(80)
    twice = random.normal(size=(9, 64))
    for row in rows:
        with h5py.File(tmp_path / f"{row}.h5", "w") as file:
            file["features"] = twice if row < 2 else random.normal(size=(random.integers(5, 20), 64))
    sites = rows % 4 if telling else rows // 20
    table = pd.DataFrame({"path": [f"{row}.h5" for row in rows], "label": rows % 2, "patient": rows, "site": sites})
    table.to_csv(tmp_path / "t.csv", index=False)
    found = histofuse.audit(tmp_path / "t.csv", out=tmp_path / "out")
    (site,) = (finding for finding in found.facts["findings"] if finding["text"].startswith("Site alone"))
    assert site["fault"] == telling == (found.facts["shortcuts"]["site"]["value"] > 0.6)
    (family,) = found.facts["duplicates"]
    assert ([own["path"] for own in family["images"]], family["crosses"]) == (["0.h5", "1.h5"], ["labels", "patients"])
    assert "checks of 80 slides" in (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert "image" not in repr(found).lower()
