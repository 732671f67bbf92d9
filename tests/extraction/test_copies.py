"""Near copies are found, different tissue is not, and no drawn split parts them."""

import cv2
import numpy as np
import pytest
from PIL import Image

import histofuse
from histofuse.cohort.groups import components
from histofuse.cohort.loading import load_cohort
from histofuse.dataset.dataset import extract_dataset
from histofuse.errors import SplitError
from histofuse.extraction import copies
from histofuse.extraction.options import Compute
from histofuse.extraction.sketch import sketches_of
from histofuse.learning.base import Learner
from tests.copies import KINDS, OF_PATCHES, flipped, mixed, turned
from tests.running import write_table


def families(images, groups=None):
    rows = np.arange(len(images))
    sketches = sketches_of([np.asarray(image) for image in images])
    return components(len(rows), copies.near_copies(sketches, rows, rows if groups is None else groups))


def recall(originals, kind):
    random = np.random.default_rng(1)
    own, copied = np.split(families([*originals, *(kind(image, random) for image in originals)]), 2)
    assert len(set(own)) == len(originals)
    return np.mean(own == copied)


@pytest.fixture(scope="module")
def fields(data):
    return [Image.open(file).reduce(3) for file in sorted((data / "ucsb").rglob("*.jpg"))]


@pytest.fixture(scope="module")
def drawn(synthetic_files):
    return [Image.open(file).convert("RGB") for file in synthetic_files]


@pytest.mark.parametrize("kind", KINDS)
def test_copies_of_fields_are_found(fields, kind):
    assert recall(fields, KINDS[kind]) >= (0.6 if "50-70%" in kind else 0.95)


@pytest.mark.parametrize("kind", OF_PATCHES)
def test_copies_of_patches_of_50_pixels_are_found(data, kind):
    patches = [Image.open(file).convert("RGB") for file in sorted((data / "idc").rglob("*.png"))[::30]]
    assert recall([own for own in patches if own.size == (50, 50)], KINDS[kind]) >= (1 if kind == "flipped" else 0.93)


@pytest.mark.parametrize(("name", "patients"), [("idc", 150), ("pcam", 26), ("breakhis", 31)])
def test_no_two_real_patients_are_joined(data, name, patients):
    assert extract_dataset(load_cohort(data / name), [], Compute()).groups.max() + 1 == patients


def test_a_shared_scale_bar_field_stop_or_corner_is_no_copy(fields):
    def stamped(image):
        pixels = np.array(image)
        cv2.rectangle(pixels, (170, 190), (290, 250), (235, 235, 235), -1)
        return cv2.putText(pixels, "50 um", (175, 235), cv2.FONT_HERSHEY_SIMPLEX, 1.2, (20, 20, 20), 4)

    def stopped(image):
        return cv2.circle(np.array(image), (150, 128), 180, (12, 12, 12), 120)

    for change in (stamped, stopped, lambda image: image.rotate(40), lambda image: image.rotate(40, fillcolor="grey")):
        assert len(set(families(list(map(change, fields))))) == len(fields)


def test_copies_throughout_cost_about_one_comparison_each_and_none_within_a_group(fields, monkeypatch):
    compared, same_tissue, random = [], copies.same_tissue, np.random.default_rng(0)
    monkeypatch.setattr(copies, "same_tissue", lambda *given: compared.append(1) or same_tissue(*given))
    images = [turned(flipped(image, random), random) for image in fields[:4] for _ in range(60)]
    truth = np.arange(4).repeat(60)
    families(images, truth)
    assert len(compared) < 10
    assert families(images).tolist() == truth.tolist()
    assert len(compared) < 1.3 * len(images)


@pytest.mark.parametrize("shape", [(1, 1), (1, 900), (16, 16), (64, 64), (64, 9000), (300, 200)])
def test_any_image_can_be_sketched(shape):
    noise = np.random.default_rng(0).integers(256, size=(*shape, 3), dtype=np.uint8)
    found = families(
        [noise, noise[::-1].copy(), np.zeros_like(noise), np.full_like(noise, 255), np.full_like(noise, 9)]
    )
    assert len(set(found[1:])) == 4
    assert not len(copies.near_copies(sketches_of([noise]), np.arange(0), np.arange(0)))


def test_a_sketch_does_not_depend_on_the_images_beside_it(fields, drawn):
    images = [np.asarray(own) for own in (*fields[:10], *drawn[:10], drawn[0].reduce(2))]
    assert np.array_equal(sketches_of(images), np.vstack([sketches_of([own]) for own in images]))


@pytest.fixture(scope="module")
def augmented(fields, tmp_path_factory):
    """Rows of four copies of each field, with a label drawn for the field, and its number."""
    folder, random, rows = tmp_path_factory.mktemp("augmented"), np.random.default_rng(0), []
    for number, (image, label) in enumerate(zip(fields, random.permutation(len(fields)) % 2, strict=True)):
        for own in (image, flipped(image, random), turned(image, random), mixed(image, random)):
            own.save(file := folder / f"{len(rows)}.jpg")
            rows.append((file, label, number))
    return rows


@pytest.mark.parametrize("ids", [True, False])
def test_drawn_splits_keep_copies_together(augmented, tmp_path, ids):
    rows = [(file, label, file.stem)[: 2 + ids] for file, label, _ in augmented]
    table = write_table(tmp_path / "t.csv", rows, ("path", "label", "patient")[: 2 + ids])
    result = histofuse.evaluate(table, "colour-only", split="patient" if ids else "image", repeats=2)
    source = result.predictions["path"].map({str(file): number for file, _, number in augmented})
    assert result.predictions.groupby([source, "repeat"])["fold"].nunique().eq(1).all()
    assert "Near copies join 112 images into 28 groups" in " ".join(result.metrics["notes"])


def test_the_inner_folds_of_train_keep_copies_together(augmented, tmp_path, monkeypatch):
    seen, fit = [], Learner.fit
    monkeypatch.setattr(Learner, "fit", lambda self, X, y, w, inner: seen.extend(inner) or fit(self, X, y, w, inner))
    rows = sorted(augmented, key=lambda row: str(row[0]))
    histofuse.train(
        write_table(tmp_path / "t.csv", [(file, label, file.stem) for file, label, _ in rows]), "colour-only"
    )
    source = np.array([number for _, _, number in rows])
    assert [set(source[train]) & set(source[test]) for train, test in seen] == [set()] * 5


def test_other_splits_count_copies_and_a_second_cohort_is_refused(drawn, synthetic_files, synthetic, tmp_path):
    rows = [(file, file.parts[-3], file.parts[-2], "train") for file in synthetic_files]
    for number in (0, 20, 95):
        drawn[number].rotate(90).save(file := tmp_path / f"{number}.jpg")
        rows.append((file, rows[number][1], rows[number][2] if number else "new", "test"))
    table = write_table(tmp_path / "t.csv", rows, ("path", "label", "patient", "split"))
    metrics = histofuse.evaluate(table, "colour-only", split="official").metrics
    assert "2 patients and 3 identical images or near copies" in " ".join(metrics["warnings"])
    ignoring = histofuse.evaluate(table, "colour-only", split="image").metrics["by_fold"]["folds"]
    assert any(fold["shared_images"] for fold in ignoring)
    with pytest.raises(SplitError, match="0 patients and 1 identical image or near copy"):
        histofuse.evaluate(synthetic, "colour-only", test=write_table(tmp_path / "new.csv", [rows[-3][:3]]))


def test_near_copies_with_different_labels_stay_and_a_second_run_searches_nothing(drawn, tmp_path, monkeypatch):
    rows = []
    for number, image in enumerate([*drawn[:2], drawn[0].rotate(180)]):
        image.save(file := tmp_path / f"{number}.png")
        rows.append((file, min(number, 1), number))
    cohort = load_cohort(write_table(tmp_path / "t.csv", rows))
    assert extract_dataset(cohort, [], Compute()).groups.tolist() == [0, 1, 0]
    monkeypatch.setattr("histofuse.dataset.copy_families.near_copies", lambda *_: pytest.fail("searched again"))
    assert extract_dataset(cohort, [], Compute()).groups.tolist() == [0, 1, 0]


def test_predict_sketches_nothing(synthetic, tmp_path, empty_cache, monkeypatch):
    model = histofuse.train(synthetic, "colour-only")
    Image.effect_noise((64, 64), 40).save(tmp_path / "new.png")
    monkeypatch.setattr("histofuse.extraction.blocks.sketches_of", lambda _: pytest.fail("sketched"))
    assert len(histofuse.predict(model, tmp_path / "new.png").table) == 1
