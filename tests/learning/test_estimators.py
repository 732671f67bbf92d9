import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.decomposition import PCA
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import roc_auc_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from histofuse.learning.calibration import fit_calibration
from histofuse.learning.pytorch.networks import Perceptron
from histofuse.learning.scaling import fit_scaling
from histofuse.learning.svm import KernelSVM
from histofuse.learning.weighting import sample_weights

NOT_OWED = {
    "check_sample_weight_equivalence_on_dense_data": "gamma and the batches come from the rows, whatever their weights",
    "check_methods_subset_invariance": "asks for 1e-7, and a float32 matrix product rounds by its shape",
}


def problem(rows=300, classes=2):
    return make_classification(rows, 20, n_informative=8, n_classes=classes, flip_y=0.05, random_state=0)


@parametrize_with_checks(
    [KernelSVM(), KernelSVM(loss="squared"), Perceptron(epochs=8, rate=0.1)], expected_failed_checks=lambda _: NOT_OWED
)
def test_conformance(estimator, check):
    check(estimator)


@pytest.mark.parametrize("settings", [{"C": 2}, {"gamma": 0.01}, {"kernel": "linear", "C": 0.1}])
def test_the_svm_equals_libsvm(settings):
    (X, y), weights = problem(), np.random.default_rng(0).uniform(0.2, 2, 200)
    ours, theirs = (own(**settings).fit(X[:200] + 5, y[:200], weights) for own in (KernelSVM, SVC))
    np.testing.assert_allclose(ours.decision_function(X[200:] + 5), theirs.decision_function(X[200:] + 5), atol=0.01)


def test_several_classes_are_one_against_the_rest():
    X, y = problem(classes=3)
    ours, theirs = KernelSVM().fit(X, y), OneVsRestClassifier(SVC()).fit(X, y)
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=0.01)


def test_held_out_scores_come_from_a_fit_without_those_rows():
    (X, y), train, test = problem(), np.arange(200), np.arange(200, 300)
    scores = KernelSVM(gamma=0.02).fit(X, y, held_out=[(train, test)]).held_out_scores_[:, 0]
    np.testing.assert_allclose(
        scores[test], SVC(gamma=0.02).fit(X[train], y[train]).decision_function(X[test]), atol=0.01
    )
    assert np.isnan(scores[train]).all()


def test_the_least_squares_svm_with_a_linear_kernel_is_ridge_regression():
    (X, y), weights = problem(), np.random.default_rng(0).uniform(0.2, 2, 300)
    expected = RidgeClassifier(alpha=10).fit(X, y, weights).decision_function(X)
    for most_exact in (300, 299):
        ours = KernelSVM("linear", C=0.1, loss="squared", most_exact=most_exact).fit(X, y, weights)
        np.testing.assert_allclose(ours.decision_function(X), expected, atol=0.01)


@pytest.mark.parametrize(("kernel", "loss"), [("rbf", "hinge"), ("rbf", "squared"), ("linear", "hinge")])
def test_the_approximate_svm_is_as_good_as_the_exact(kernel, loss):
    X, y = problem(4000)
    exact, approximate = (
        KernelSVM(kernel, loss=loss, most_exact=most, landmarks=600).fit(X[:2000], y[:2000]) for most in (2000, 1999)
    )
    assert (exact.notes_["solver"], approximate.notes_["solver"] != "exact") == ("exact", True)
    aucs = [roc_auc_score(y[2000:], own.decision_function(X[2000:])) for own in (exact, approximate)]
    assert aucs[1] == pytest.approx(aucs[0], abs=0.005)


def test_the_approximate_svm_ignores_the_labels_of_held_out_rows():
    (X, y), fold = problem(), [(np.arange(200), np.arange(200, 300))]
    flipped = np.r_[y[:200], 1 - y[200:]]
    one, other = (KernelSVM(most_exact=10).fit(X, own, held_out=fold).held_out_scores_[200:] for own in (y, flipped))
    np.testing.assert_allclose(one, other, atol=1e-6)


@pytest.mark.parametrize(("scale", "scaler"), [("range", MinMaxScaler), ("standard", StandardScaler)])
def test_scaling_equals_sklearn(scale, scaler):
    X, _ = problem()
    np.testing.assert_allclose(
        fit_scaling(X[:200], scale)(X[200:]), scaler().fit(X[:200]).transform(X[200:]), atol=1e-5
    )


@pytest.mark.parametrize(("rows", "kept"), [(300, 15), (12, 11)])
def test_pca_equals_sklearn_and_keeps_what_the_rows_allow(rows, kept):
    X = np.random.default_rng(0).normal(size=(rows, 20)) * np.arange(1, 21)
    np.testing.assert_allclose(np.abs(fit_scaling(X, "none", pca=15)(X)), np.abs(PCA(kept).fit_transform(X)), atol=1e-3)


def test_a_constant_feature_is_not_magnified_and_a_weight_is_the_variance():
    X = np.column_stack([np.arange(50.0), np.full(50, 0.1) + 1e-17 * np.arange(50)])
    scaling = fit_scaling(X, "standard", weight=3)
    assert scaling(np.array([[1.0, 5.0]]))[0, 1] == 0
    assert scaling(X).var(axis=0).sum() == pytest.approx(3)


def test_weights_make_classes_and_patients_equal():
    targets, patients = np.array([0, 0, 0, 0, 1, 1]), np.array([0, 0, 0, 1, 2, 2])
    np.testing.assert_allclose(sample_weights(targets, patients, "patients"), [0.5, 0.5, 0.5, 1.5, 1.5, 1.5])
    np.testing.assert_allclose(sample_weights(targets, patients, "classes"), [0.75] * 4 + [1.5] * 2)


@pytest.mark.parametrize("move_boundary", [True, False])
def test_calibration_recovers_the_truth_and_never_reverses_the_ranking(move_boundary):
    random = np.random.default_rng(0)
    scores, offset = random.normal(size=(20_000, 1)), 0.7 * move_boundary
    targets = (random.random(20_000) < 1 / (1 + np.exp(-3 * scores[:, 0] - offset))).astype(int)
    options = {"evidence": 20_000, "usual_slope": 2.0, "move_boundary": move_boundary}
    fitted, backwards = (fit_calibration(scores, own, np.ones(20_000), **options) for own in (targets, 1 - targets))
    assert (fitted.slope, np.diff(fitted.offsets)[0]) == pytest.approx((3, offset), abs=0.1)
    assert backwards.slope > 0
