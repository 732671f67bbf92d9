"""A model says when it is unsure, and when an image is not like those that it learned from."""

import cv2
import numpy as np
import pytest
import skimage.data
from PIL import Image

import histofuse
from histofuse.errors import OptionError
from histofuse.model.trust import HeldOut, fit_trust
from tests.running import rows_of, write_table


def calibrated(rows, patients, seed=0):
    random = np.random.default_rng(seed)
    positive = random.random(rows)
    targets = (random.random(rows) < positive).astype(int)
    return HeldOut(np.column_stack([1 - positive, positive]), targets, np.arange(rows) % patients, np.ones(rows))


def test_the_cut_off_gives_its_error_rate_and_the_threshold_its_sensitivity():
    # With even probabilities, answers above confidence c are wrong (1 - c) / 2 of the time, and t finds 1 - t².
    trust = fit_trust(calibrated(40_000, 100), 0.1, None)
    assert trust.least_confidence == pytest.approx(0.8, abs=0.015)
    assert "at most 10% of the other answers were wrong" in trust.promise()
    assert fit_trust(calibrated(40_000, 100), 0.1, 0.96).threshold == pytest.approx(0.2, abs=0.01)


def test_a_model_that_never_finds_the_rare_class_promises_nothing():
    targets = (np.arange(2000) % 20 == 0).astype(int)
    trust = fit_trust(HeldOut(np.tile([0.95, 0.05], (2000, 1)), targets, np.arange(2000), np.ones(2000)), 0.1, None)
    assert trust.held_out_recalls == (1, 0)
    assert "does not rule that class out" in trust.promise()


def test_two_subtypes_keep_their_sensitivity_when_two_stages_are_asked_for(synthetic_files, tmp_path):
    names = {"benign": ("normal", "plain"), "malignant": ("cancer", "idc")}
    rows = [(path, patient, *names[label]) for path, label, patient in rows_of(synthetic_files)]
    table = write_table(tmp_path / "cases.csv", rows, ("path", "patient", "label", "subtype"))
    one, two = (
        histofuse.train(table, f"colour-only+two_stage={own}", target="subtype", positive="idc", sensitivity=0.95)
        for own in ("false", "true")
    )
    assert two.fitted.head.trust == one.fitted.head.trust
    assert f"{two.fitted.head.trust.held_out_recalls[1]:.0%} of idc images" in repr(two)


def test_few_patients_promise_nothing(synthetic_files, tmp_path):
    assert "too few to promise" in fit_trust(calibrated(4000, 19), 0.1, None).promise()
    table = write_table(tmp_path / "four.csv", rows_of(synthetic_files[:12] + synthetic_files[-12:]))
    assert "too few patients to calibrate" in histofuse.train(table, "three-channel").statements()[-1]
    with pytest.raises(OptionError, match="needs held-out patients"):
        histofuse.train(table, "three-channel", sensitivity=0.9)


def test_predictions_follow_the_threshold(synthetic):
    model = histofuse.train(synthetic, "three-channel", sensitivity=0.99)
    table, threshold = histofuse.predict(model, synthetic).table, model.fitted.head.trust.threshold
    assert threshold < 0.5
    assert ((table["p_malignant"] >= threshold) == (table["predicted"] == "malignant")).all()


def test_images_marked_ok_are_clearly_more_often_right(idc_model, idc_unseen):
    table = histofuse.predict(idc_model, idc_unseen).table
    wrong = (table["predicted"] == "malignant") != [file.parent.name == "1" for file in idc_unseen]
    ok = table["status"] == "ok"
    assert ok.mean() > 0.4
    assert wrong[ok].mean() < 0.8 * wrong.mean()


@pytest.mark.parametrize("recipe", ["default", "three-channel"])
def test_a_breakhis_model_knows_what_is_not_a_breakhis_field(recipe, data, tmp_path):
    fields, random = sorted((data / "breakhis").rglob("*.png")), np.random.default_rng(0)
    field = histofuse.read_image(fields[0])
    photographs = [skimage.data.astronaut(), skimage.data.coffee(), skimage.data.chelsea(), skimage.data.rocket()]
    photographs += [
        histofuse.read_image(data / "formats" / name) for name in ("flower2.jpg", "hopper.png", "pil123rgba.png")
    ]
    # All at the size of a field, so that size alone cannot give them away.
    strangers = {f"photograph {n}": (cv2.resize(own, (700, 460)), "") for n, own in enumerate(photographs)} | {
        "noise": (random.integers(0, 256, field.shape), ""),
        "shuffled pixels": (random.permutation(field.reshape(-1, 3)).reshape(field.shape), ""),
        "white": (np.full_like(field, 255), "blank"),
        "glass": (random.normal(235, 2, field.shape), "blank"),
        "grey": (field[:, :, 1], "grey"),
        "blurred": (cv2.GaussianBlur(field, (0, 0), 6), "blurred"),
        "a patch": (field[:96, :96], "scale"),
    }
    if recipe == "default":  # its colours are within BreaKHis's wide range, so only an encoder tells it apart
        strangers["another stain"] = cv2.resize(skimage.data.immunohistochemistry(), (700, 460)), "unlike"
    for name, (image, _) in strangers.items():
        Image.fromarray(image.astype(np.uint8)).save(tmp_path / f"{name}.png")
    table = histofuse.predict(
        histofuse.train(data / "breakhis", recipe), [tmp_path / f"{n}.png" for n in strangers]
    ).table
    for (name, (_, word)), status, reason in zip(strangers.items(), table["status"], table["reason"], strict=True):
        assert (name, status, word in reason) == (name, "unfamiliar", True), reason
    assert histofuse.evaluate(data / "breakhis", recipe).metrics["by_status"]["unfamiliar"]["share"] <= 0.1
