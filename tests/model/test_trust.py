"""A model says when it is unsure, and when an image is not like those that it learned from."""

import cv2
import numpy as np
import pytest
import skimage.data
import tifffile
from PIL import Image
from scipy.special import expit
from scipy.stats import binomtest, norm

import histofuse
from histofuse.errors import OptionError
from histofuse.fitting.trust import HeldOut, fit_trust
from histofuse.images.synthetic import write_synthetic_cohort
from histofuse.metrics.bounds import upper_bound
from histofuse.model.trust import decide
from tests.running import rows_of, write_table


def held_out(positive, targets, patients):
    return HeldOut(np.arange(len(targets)), np.column_stack([1 - positive, positive]), targets, patients)


def calibrated(rows, patients, seed=0):
    random = np.random.default_rng(seed)
    positive = random.random(rows)
    return held_out(positive, (random.random(rows) < positive).astype(int), np.arange(rows) % patients)


def clustered(random, patients, positive_share=0.5, images=12):
    """Synthetic patients of one class each, whose log-odds are N(±2, 2) and depend mostly on the patient."""
    patient = np.arange(patients * images) // images
    targets = (patient < positive_share * patients).astype(int)
    noise = 1.8 * random.normal(size=patients)[patient] + np.sqrt(4 - 1.8**2) * random.normal(size=len(patient))
    return held_out(expit(4 * targets - 2 + noise), targets, patient)


@pytest.mark.parametrize(("wrong", "patients"), [(0, 22), (1, 10), (7, 90), (5, 5)])
def test_the_bound_is_clopper_and_pearsons_however_often_each_patient_is_repeated(wrong, patients):
    errors = (np.arange(patients) < wrong)[:, None] * [1.0, 50.0]
    exact = binomtest(wrong, patients, alternative="less").proportion_ci(0.9).high
    assert upper_bound(errors, np.array([[1.0, 50.0]])) == pytest.approx([exact, exact])


def test_on_very_many_patients_the_limits_give_the_error_rate_and_the_threshold_its_sensitivity():
    # With even probabilities, answers above confidence c are wrong (1 - c) / 2 of the time, and t finds 1 - t².
    many = calibrated(100_000, 2000)
    assert fit_trust(many, 2, 0.1, None).limits == pytest.approx((0.81, 0.81), abs=0.011)
    assert 0.18 < fit_trust(many, 2, 0.1, 0.96).threshold < 0.2


@pytest.mark.parametrize("positive_share", [0.5, 0.2])
def test_the_limits_hold_for_the_population_in_nine_cohorts_of_ten(positive_share):
    random, broken, earned = np.random.default_rng(0), np.zeros(2), np.zeros(2)
    shares = np.array([1 - positive_share, positive_share])
    for _ in range(100):
        for answer, limit in enumerate(fit_trust(clustered(random, 200, positive_share), 2, 0.1, None).limits):
            if not isinstance(limit, str):
                right, wrong = norm.sf(np.log(limit / (1 - limit)), [2, -2], 2)
                error = wrong * shares[1 - answer] / (wrong * shares[1 - answer] + right * shares[answer])
                broken[answer] += max(error, wrong) > 0.1
                earned[answer] += 1
    assert earned[0] > 90
    assert broken.max() <= 15


@pytest.mark.parametrize("patients", [24, 200])
def test_the_sensitivity_holds_for_the_population_in_nine_cohorts_of_ten(patients):
    random = np.random.default_rng(0)
    trusts = [fit_trust(clustered(random, patients), 2, 0.1, 0.95) for _ in range(100)]
    found = norm.sf([np.log(own.threshold / (1 - own.threshold)) for own in trusts], 2, 2)
    shown = np.array([own.sensitivity_shown for own in trusts])
    assert max(np.mean(found < 0.95), np.mean(found < shown)) <= 0.15
    assert ((shown >= 0.95) == (patients == 200)).all()
    assert found.mean() < 0.995


def test_a_model_that_misses_a_rare_class_never_rules_it_out():
    targets = (np.arange(4000) % 100 == 0).astype(int)
    trust = fit_trust(held_out(np.full(4000, 0.01), targets, np.arange(4000)), 2, 0.1, None)
    assert (trust.held_out_recalls, trust.limits) == ((1, 0), ("misses", "wrong"))
    probabilities = np.array([[0.9999, 0.0001]])
    assert "each other class" in trust.doubts(probabilities, decide(probabilities, 0.5))[0]


def test_many_right_images_of_few_patients_earn_nothing():
    patients = np.arange(4200) // 100
    trust = fit_trust(held_out(0.01 + 0.98 * (patients % 2), patients % 2, patients), 2, 0.1, None)
    assert "No answer is marked ok: showing an error rate of 10% takes 22" in trust.promise(["benign", "malignant"])


def test_a_patient_whose_regions_differ_in_class_gets_no_ok_diagnosis():
    trust = fit_trust(calibrated(40_000, 100), 2, 0.1, None)
    assert trust.patient_limits == ("mixed", "mixed") != trust.limits


def test_two_subtypes_keep_their_sensitivity_when_two_stages_are_asked_for(synthetic_files, tmp_path):
    names = {"benign": ("normal", "plain"), "malignant": ("cancer", "idc")}
    rows = [(path, patient, *names[label]) for path, label, patient in rows_of(synthetic_files)]
    table = write_table(tmp_path / "cases.csv", rows, ("path", "patient", "label", "subtype"))
    one, two = (
        histofuse.train(table, f"colour-only+two_stage={own}", target="subtype", positive="idc", sensitivity=0.95)
        for own in ("false", "true")
    )
    assert two.statements()[1:] == one.statements()[1:]
    assert "% of idc images" in repr(two)
    assert "and not the 95% asked for" in repr(two)


@pytest.fixture(scope="module")
def many_patients(tmp_path_factory):
    """Enough synthetic patients for a model to earn `ok`."""
    return sorted(
        write_synthetic_cohort(tmp_path_factory.mktemp("many") / "c", patients=120, images=3, size=64).rglob("*.png")
    )


def test_in_two_stages_a_sure_diagnosis_does_not_make_a_guessed_subtype_ok(many_patients, tmp_path):
    rows = [
        (path, label, who, f"{label}{int(who.split('-')[1]) // 2 % 2}") for path, label, who in rows_of(many_patients)
    ]
    table = write_table(tmp_path / "cases.csv", rows, ("path", "label", "patient", "subtype"))
    recipe = "three-channel+two_stage=true+error_rate=0.25"
    diagnoses, subtypes = (
        histofuse.predict(histofuse.train(table, recipe, target=target), many_patients).table
        for target in ("diagnosis", "subtype")
    )
    assert (diagnoses["status"] == "ok").mean() > 0.5
    assert not (subtypes["status"] == "ok").any()
    assert subtypes["reason"].str.contains("such answers are wrong").mean() > 0.9


def test_too_few_patients_or_none_earn_nothing(synthetic_files, many_patients, tmp_path):
    table = write_table(tmp_path / "four.csv", rows_of(synthetic_files[:12] + synthetic_files[-12:]))
    assert "too few patients to calibrate" in repr(histofuse.train(table, "three-channel"))
    with pytest.raises(OptionError, match="needs held-out patients"):
        histofuse.train(table, "three-channel", sensitivity=0.9)
    careless = histofuse.train(many_patients[0].parents[2], "three-channel+error_rate=0.25", split="image")
    assert "patients were ignored" in histofuse.predict(careless, many_patients[:9]).table["reason"].mode()[0]


def test_predictions_follow_the_threshold(synthetic):
    model = histofuse.train(synthetic, "three-channel", sensitivity=0.99)
    table, threshold = histofuse.predict(model, synthetic).table, model.predictor.trust.threshold
    assert threshold < 0.5
    assert ((table["p_malignant"] >= threshold) == (table["predicted"] == "malignant")).all()


def test_ok_answers_of_each_class_keep_their_rate_on_new_patients(data):
    table = histofuse.evaluate(data / "idc").predictions
    ok = table[table["status"] == "ok"]
    assert len(ok) >= 0.55 * len(table)
    for name in ("benign", "malignant"):
        labels = ok["label"][ok["predicted"] == name]
        assert len(labels) > 200
        assert (labels != name).sum() <= 0.11 * min(len(labels), (table["label"] != name).sum())


def test_labels_shuffled_among_images_earn_no_ok(data, tmp_path):
    files = sorted((data / "idc").rglob("*.png"))[::3]
    labels = np.random.default_rng(0).permutation([file.parent.name for file in files])
    table = write_table(
        tmp_path / "t.csv", [(file, label, file.parts[-3]) for file, label in zip(files, labels, strict=True)]
    )
    assert histofuse.evaluate(table, "three-channel").metrics["by_status"]["ok"]["share"] == 0


def test_nothing_is_ok_among_much_unfamiliar_tissue_but_blanks_and_strays_do_no_harm(
    idc_model, idc_unseen, data, tmp_path
):
    own, foreign, blanks = idc_unseen[::20], sorted((data / "pcam").rglob("*.tif"))[:60], []
    for number in range(60):
        blanks.append(tmp_path / f"{number}.png")
        Image.new("RGB", (50, 50), (190 + number,) * 3).save(blanks[-1])
    alone, with_strays, with_foreign = (
        histofuse.predict(idc_model, own + others).table[: len(own)] for others in ([], blanks + foreign[:4], foreign)
    )
    assert (alone["status"] == "ok").mean() > 0.3
    assert with_strays["status"].equals(alone["status"])
    assert not (with_foreign["status"] == "ok").any()
    assert "of this run's tissue is unfamiliar" in with_foreign["reason"].mode()[0]
    np.testing.assert_allclose(with_foreign["p_malignant"], alone["p_malignant"], atol=1e-5)


def test_one_patient_of_unfamiliar_tissue_casts_doubt_on_their_own_images_only(idc_model, idc_unseen, data, tmp_path):
    foreign = sorted((data / "pcam").rglob("*.tif"))[:20]
    rows = [(file, "odd" if row < 10 else file.parts[-3]) for row, file in enumerate(idc_unseen[:400])]
    table = write_table(tmp_path / "t.csv", rows + [(file, "odd") for file in foreign], ("path", "patient"))
    answers = histofuse.predict(idc_model, table).table
    assert not (answers["status"][:10] == "ok").any()
    assert (answers["status"][10:400] == "ok").mean() > 0.3
    assert (histofuse.predict(idc_model, idc_unseen[:10]).table["status"] == "ok").any()


@pytest.mark.parametrize("positive", ["malignant", "Tumour", "carcinoma"])
def test_subtypes_of_the_positive_diagnosis_get_its_augmentation(positive, synthetic_files, tmp_path):
    rows = [
        (path, positive if label == "malignant" else "benign", who, f"{label}{row % 2}")
        for row, (path, label, who) in enumerate(rows_of(synthetic_files))
    ]
    table = write_table(tmp_path / "cases.csv", rows, ("path", "label", "patient", "subtype"))
    card = histofuse.train(table, "three-channel+augment.positive=3", target="subtype").card
    assert card.positive == ["malignant0", "malignant1"]
    assert list(card.prevalence.values()) == pytest.approx([1 / 8, 1 / 8, 3 / 8, 3 / 8])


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


def test_an_image_whose_depth_was_guessed_is_never_ok_and_nor_is_its_patient(many_patients, tmp_path):
    model = histofuse.train(many_patients[0].parents[2], "three-channel+error_rate=0.25")
    sure = histofuse.predict(model, many_patients).table.query("status == 'ok'").nlargest(1, "p_benign")["path"].item()
    pixels = histofuse.read_image(sure).astype(np.uint16)
    tifffile.imwrite(tmp_path / "stated.tif", pixels * 257)
    tifffile.imwrite(tmp_path / "guessed.tif", pixels * 128 + pixels // 2)
    table = write_table(tmp_path / "t.csv", [("stated.tif", "a"), ("guessed.tif", "b")], ("path", "patient"))
    for _ in ("measured", "cached"):
        answers = histofuse.predict(model, table)
        for own in (answers.table, answers.patient_table):
            assert (own["status"].tolist(), "bit depth" in own["reason"][1]) == (["ok", "uncertain"], True)
