from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn import metrics

from histofuse.metrics import curves
from histofuse.metrics.intervals import Estimate, Resampled
from histofuse.metrics.outcomes import Outcomes


def outcomes(classes=2, rows=300, patients=30, seed=0, signal=1.0):
    random = np.random.default_rng(seed)
    patient = random.integers(patients, size=rows)
    truth = patient % classes
    odds = np.exp(
        signal * np.eye(classes)[truth]
        + random.normal(size=(patients, classes))[patient]
        + random.normal(size=(rows, classes))
    )
    probabilities = odds / odds.sum(axis=1, keepdims=True)
    return Outcomes(truth, probabilities.argmax(axis=1), probabilities, patient)


@pytest.mark.parametrize("seed", range(3))
def test_two_classes(seed):
    o = outcomes(seed=seed)
    o = Outcomes(o.truth, o.predicted, o.probabilities.round(1), o.patients)  # with ties
    pair, p = (o.truth, o.predicted), o.probabilities[:, 1]
    expected = {
        "image_accuracy": metrics.accuracy_score(*pair),
        "sensitivity": metrics.recall_score(*pair),
        "specificity": metrics.recall_score(*pair, pos_label=0),
        "precision": metrics.precision_score(*pair),
        "npv": metrics.precision_score(*pair, pos_label=0),
        "false_positive_rate": 1 - metrics.recall_score(*pair, pos_label=0),
        "f1": metrics.f1_score(*pair),
        "mcc": metrics.matthews_corrcoef(*pair),
        "auc": metrics.roc_auc_score(o.truth, p),
        "brier": metrics.brier_score_loss(o.truth, p),
    }
    assert {name: Resampled(o).values[name] for name in expected} == pytest.approx(expected)
    np.testing.assert_allclose(curves.roc_curve(o, 1), metrics.roc_curve(o.truth, p, drop_intermediate=False)[:2])
    precision, recall, _ = metrics.precision_recall_curve(o.truth, p)
    np.testing.assert_allclose(curves.precision_recall_curve(o, 1), [recall[-2::-1], precision[-2::-1]])


def test_several_classes():
    o = outcomes(classes=4)
    values, pair = Resampled(o).values, (o.truth, o.predicted)
    assert values["auc"] == pytest.approx(metrics.roc_auc_score(o.truth, o.probabilities, multi_class="ovr"))
    assert values["f1"] == pytest.approx(metrics.f1_score(*pair, average="macro"))
    assert values["mcc"] == pytest.approx(metrics.matthews_corrcoef(*pair))
    np.testing.assert_array_equal(Resampled(o).total.confusion[0], metrics.confusion_matrix(*pair))


def test_patient_accuracy_worked_by_hand():
    # Patient 0 is negative with 1 of 4 right; 1 and 2 are positive with 1 of 1 and 1 of 2.
    truth, predicted = np.array([0, 0, 0, 0, 1, 1, 1]), np.array([0, 1, 1, 1, 1, 1, 0])
    scored = Resampled(Outcomes(truth, predicted, np.eye(2)[predicted], np.array([0, 0, 0, 0, 1, 2, 2])))
    assert scored.values["patient_accuracy"] == pytest.approx((1 / 4 + 1 + 1 / 2) / 3)
    assert scored.values["balanced_patient_accuracy"] == pytest.approx((1 / 4 + 3 / 4) / 2)
    assert scored.estimates()["image_accuracy"] == Estimate(pytest.approx(3 / 7))  # too few for an interval
    assert scored.minus(scored, "image_accuracy") == Estimate(0)


@pytest.mark.parametrize("patients", [200, 1500])
def test_intervals_of_one_split_are_close_to_a_plain_bootstrap_of_patients(patients):
    o, random = outcomes(rows=8 * patients, patients=patients), np.random.default_rng(1)
    own = [np.flatnonzero(o.patients == patient) for patient in range(patients)]
    draws = [o.take(np.concatenate([own[n] for n in random.integers(patients, size=patients)])) for _ in range(400)]
    plain = {
        "image_accuracy": [draw.right.mean() for draw in draws],
        "auc": [metrics.roc_auc_score(draw.truth, draw.probabilities[:, 1]) for draw in draws],
    }
    for name, values in plain.items():
        ours, (low, high) = Resampled(o).estimates()[name], np.quantile(values, [0.025, 0.975])
        assert (ours.low, ours.high) == pytest.approx((low, high), abs=0.12 * (high - low))


def test_a_paired_difference_is_tighter_than_either_score():
    weaker, stronger = Resampled(outcomes(signal=1.0)), Resampled(outcomes(signal=1.3))
    difference, alone = stronger.minus(weaker, "auc"), weaker.estimates()["auc"]
    assert 0 < difference.low < difference.high < difference.low + (alone.high - alone.low) / 2


def test_what_cannot_be_estimated_is_marked():
    o = outcomes()
    estimates = Resampled(o.take(o.truth == 1)).estimates()
    assert [estimates[name].value for name in ("auc", "specificity", "balanced_patient_accuracy")] == [None] * 3
    assert estimates["sensitivity"].low is not None


def test_a_spotless_record_on_few_patients_is_not_certainty():
    estimate = Resampled(outcomes(patients=10, signal=50)).estimates()["sensitivity"]
    assert (estimate.value, estimate.low) == (1, pytest.approx(0.025 ** (1 / 5)))


def test_each_spotless_score_is_bounded_by_its_own_patients():
    truth = np.array([0] * 3 + [1] * 40)
    scored = Resampled(Outcomes(truth, truth, np.eye(2)[truth], np.arange(43)))
    few, many, everyone = (binomtest(n, n).proportion_ci().low for n in (3, 40, 43))
    expected = {"sensitivity": many, "precision": many, "specificity": few, "npv": few, "auc": few}
    for estimates in (scored.estimates(), scored.class_estimates()[1]):
        assert {name: estimates[name].low for name in expected} == pytest.approx(expected)
    assert scored.estimates()["image_accuracy"].low == pytest.approx(everyone)
    shares = np.linspace(0.001, 1, 1000)
    plausible = shares[:, None] ** 3 * shares**40 >= 0.025
    lowest = ((shares[:, None] + shares) / 2)[plausible].min()
    assert scored.estimates()["balanced_patient_accuracy"].low == pytest.approx(lowest, abs=0.001)


def test_one_mistake_never_narrows_the_interval_of_a_spotless_record():
    truth, patients = np.arange(1000) % 2, np.arange(1000) % 10
    slipped = np.r_[1, truth[1:]]
    spotless, nearly = (
        Resampled(Outcomes(truth, own, np.eye(2)[own], patients)).estimates() for own in (truth, slipped)
    )
    assert all(nearly[name].low <= spotless[name].low for name in ("image_accuracy", "specificity", "auc"))


def test_copies_of_a_patient_under_new_ids_do_not_narrow_an_interval():
    o = outcomes()
    rows = np.tile(np.arange(len(o)), 4)
    copied = replace(o.take(rows), patients=np.arange(len(rows)), groups=o.patients[rows])
    once, again = (Resampled(own).estimates()["image_accuracy"] for own in (o, copied))
    assert (again.low, again.high) == pytest.approx((once.low, once.high))


@pytest.mark.parametrize("patients", [10, 30])
def test_cross_validated_intervals_cover_chance_when_there_is_nothing_to_learn(patients):
    """A nearest-mean classifier on synthetic patients. Taking its answers as independent must fail the same check."""
    random, patient = np.random.default_rng(0), np.arange(8 * patients) // 8
    truth, fold, excluded = patient % 2, patient // 2 % 5, {True: 0, False: 0}
    for _ in range(100):
        values = random.normal(size=(patients, 6))[patient] + 0.5 * random.normal(size=(len(patient), 6))
        scores = np.empty(len(patient))
        for test in (fold == own for own in range(5)):
            negative, positive = (values[~test & (truth == label)].mean(axis=0) for label in (0, 1))
            scores[test] = (values[test] - (negative + positive) / 2) @ (positive - negative)
        p = 1 / (1 + np.exp(-scores))
        for crossed in excluded:
            o = Outcomes(truth, (p > 0.5).astype(int), np.column_stack([1 - p, p]), patient, crossed=crossed)
            estimate = Resampled(o).estimates()["balanced_patient_accuracy"]
            excluded[crossed] += not estimate.low <= 0.5 <= estimate.high
    assert excluded[True] <= 6 < excluded[False]


def test_a_class_that_is_never_predicted_has_no_precision():
    o = outcomes(classes=4)
    o = Outcomes(o.truth, np.maximum(o.predicted, 1), o.probabilities, o.patients)
    expected = metrics.precision_score(o.truth, o.predicted, average="macro", zero_division=0)
    assert Resampled(o).values["precision"] == pytest.approx(expected)
