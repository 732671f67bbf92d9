"""What ids stand for: one person under several ids, and ids that are not people."""

from dataclasses import replace

import numpy as np
import pytest

import histofuse
from histofuse.cohort.batches import ids_are_batches
from histofuse.cohort.groups import linked_groups
from histofuse.cohort.loading import load_cohort
from histofuse.extraction.blocks import PROFILE
from histofuse.extraction.loop import extract
from histofuse.extraction.options import Compute
from histofuse.extraction.profile import traits
from tests.cohort.builders import cohort_of, column, touch, written
from tests.running import write_table

UUID = "AC4901DE-4B6D-4185-BB9F-156033839828"


def table_of(folder, one, other, files=("a.png", "b.png")):
    return load_cohort(written(folder, f"path,label,patient\n{files[0]},0,{one}\n{files[1]},1,{other}\n"))


@pytest.mark.parametrize(
    ("one", "other", "person"),
    [
        (f"TCGA-A2-A0CM-01Z-00-DX1.{UUID}.svs", "TCGA-A2-A0CM", "TCGA-A2-A0CM"),
        ("tcga.a2.a0cm.11A", "TCGA_A2_A0CM_01Z", "TCGA-A2-A0CM"),
        ("SOB_B_A_14-22549AB", "SOB_B_A-14-22549G-40-001", "14-22549"),
        ("C3L-00001-21", "C3L-00001-26", "C3L-00001"),
        (f"01BR001-{UUID}", "01BR001", "01BR001"),
        ("GTEX-1117F-0126", "GTEX-1117F-2826", "GTEX-1117F"),
        ("patient_004_node_0", "patient_004_node_4.tif", "patient_004"),
        ("Case 12 slide B", "Case 12", "Case 12"),
        ("10253_idx5_x51_y101_class0.png", "10253_idx5_x1_y1_class1", "10253"),
    ],
)
def test_ids_of_one_person_are_one_patient_in_tables_and_folders(tmp_path, one, other, person):
    folders = load_cohort(touch(tmp_path / "folders", f"0/{one}/a.png", f"1/{other}/b.png"))
    for cohort in (table_of(tmp_path, one, other), folders):
        assert column(cohort, "patient") == [person, person]
        assert "The 2 ids name 1 patient" in cohort.notes[0]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("TCGA-A2-A0CM-01Z", "TCGA-A2-A0CN-01Z"),
        ("TCGA-A2-A0CM", "TCGA-A7-A0CM"),
        ("TCGA-BR-CASE1", "TCGA-BR-CASE2"),
        ("SOB_M_DC_14-2523", "SOB_M_DC_14-25230"),
        ("14-22549AB", "14-22549CD"),
        ("site1_slide1", "site1_slide2"),
        ("group1_sample1", "group1_sample2"),
        ("P1-1", "P1-2"),
        ("patient_1_node_1", "patient_11_node_1"),
        ("S21-1234-A1", "S21-1235-A1"),
    ],
)
def test_ids_that_may_be_two_people_are_not_joined(tmp_path, one, other):
    cohort = table_of(tmp_path, one, other)
    assert len(set(column(cohort, "patient"))) == len(set(linked_groups(cohort, None))) == 2


def test_a_bare_slide_number_is_its_case_beside_breakhis_names(tmp_path):
    files = "SOB_B_A-14-22549AB-40-001.png", "SOB_B_A-14-22549G-40-001.png"
    assert column(table_of(tmp_path, "22549AB", "14-22549G", files), "patient") == ["14-22549"] * 2
    assert column(table_of(tmp_path, "one", "two", files), "patient") == ["one", "two"]


def test_blocks_of_one_accession_are_never_parted(tmp_path):
    assert linked_groups(table_of(tmp_path, "S21-1234-A1", "S21-1234 B"), None).tolist() == [0, 0]


def with_ids(cohort, ids):
    return replace(cohort, table=cohort.table.assign(patient=[str(own) for own in ids]))


@pytest.mark.parametrize("name", ["idc", "pcam", "breakhis"])
def test_real_patients_are_not_called_batches_and_random_folders_are(data, name):
    cohort, random = load_cohort(data / name), np.random.default_rng(0)
    own = traits(extract(cohort.images, [PROFILE], Compute()).matrices[PROFILE.key])
    ids = cohort.table["patient"]
    assert not ids_are_batches(cohort, own)
    for images_each in (2, 5, 100) * 7:
        chosen = ids[ids.isin(random.choice(ids.unique(), 10, replace=False))].sample(frac=1, random_state=random)
        rows = chosen.groupby(chosen).head(images_each).index.to_numpy()
        assert not ids_are_batches(cohort.take(rows), own[rows])
    folders = [random.integers(4, size=len(cohort)) for _ in range(10)]
    assert sum(ids_are_batches(with_ids(cohort, drawn), own) for drawn in folders) >= 9
    # Each class has batches of its own, so those of one id are alike in their class.
    assert sum(ids_are_batches(with_ids(cohort, drawn + 4 * cohort.targets), own) for drawn in folders) >= 9


@pytest.mark.parametrize("ids", ["11223344", "11112222", "11111111", "12345678"])
def test_too_little_data_accuses_no_one(ids):
    cohort, random = cohort_of(list("aaaabbbb"), list(ids)), np.random.default_rng(0)
    assert sum(ids_are_batches(cohort, random.random((8, 10))) for _ in range(20)) <= 2
    assert not ids_are_batches(cohort, np.ones((8, 10)))


def test_nothing_calls_batches_patients(data, tmp_path):
    files = sorted((data / "idc").rglob("*.png"))[::9]
    table = write_table(tmp_path / "t.csv", [(file, file.parent.name, at % 8) for at, file in enumerate(files)])
    result = histofuse.evaluate(table, "colour-only")
    assert (result.metrics["data"]["ids"], result.metrics["data"]["patients"]) == ("batch", None)
    assert "say nothing of new patients" in " ".join(result.metrics["warnings"])
    assert set(result.predictions["split"]) == {"image"}
    model = histofuse.train(table, "colour-only")
    assert model.card.patients is None
    assert "do not separate people" in " ".join(model.notes)
    facts = histofuse.audit(table).facts
    assert [own["fault"] for own in facts["findings"] if "do not separate people" in own["text"]] == [True]
    assert (facts["shortcuts"]["split"], facts["shortcuts"]["inflation"]) == ("5 folds of images", None)


def test_one_image_an_id_is_called_a_split_by_image(synthetic, synthetic_files, tmp_path):
    table = write_table(tmp_path / "t.csv", [(file, file.parts[-3], at) for at, file in enumerate(synthetic_files)])
    metrics = histofuse.evaluate(table, "colour-only").metrics
    assert metrics["data"]["ids"] == "image"
    assert "only if no two come from one person" in " ".join(metrics["warnings"])
    assert histofuse.evaluate(synthetic, "colour-only").metrics["data"]["ids"] == "patient"
