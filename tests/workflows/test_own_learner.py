"""A user's own features and scikit-learn classifier get our folds, and nothing leaks through either."""

import json
import pickle
from html import unescape

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import BaggingClassifier, RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OutputCodeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import histofuse
from histofuse.recipe.learners import Estimator
from tests.running import rows_of

PATIENTS, IMAGES = 48, 5


def cohort(signal=2.0, classes=("benign", "malignant"), patients=PATIENTS):
    """Synthetic features with no images. Feature k tells class k."""
    who = np.repeat(np.arange(patients), IMAGES)
    labels = who % len(classes)
    matrix = np.random.default_rng(0).normal(size=(len(who), 6)) + signal * np.eye(6)[labels]
    return pd.DataFrame({"patient": [f"p{own}" for own in who], "label": np.array(classes)[labels]}), matrix


def auc(evaluation):
    return evaluation.metrics["overall"]["scores"]["auc"]


@pytest.mark.parametrize("classes", [("benign", "malignant"), ("a", "b", "c", "d")], ids=len)
@pytest.mark.parametrize(
    "learner",
    [
        None,
        make_pipeline(StandardScaler(), LogisticRegression()),
        KNeighborsClassifier(),  # no weights, and no decision function
        SVC(decision_function_shape="ovo"),  # no probabilities
        OutputCodeClassifier(GaussianNB(), code_size=8),  # only answers
        GridSearchCV(GaussianNB(), {"var_smoothing": [1e-9]}, cv=2),
    ],
    ids=lambda learner: type(learner).__name__,
)
def test_any_classifier_learns_and_is_left_as_it_was(learner, classes):
    (table, matrix), before = cohort(3, classes, 24), pickle.dumps(learner)
    evaluation = histofuse.evaluate(table, features=matrix, learner=learner, folds=2)
    assert auc(evaluation)["value"] > 0.85
    assert evaluation.predictions.filter(like="p_").sum(axis=1).to_numpy() == pytest.approx(1)
    assert all(model["held_out_patients"] for model in evaluation.metrics["models"])
    assert pickle.dumps(learner) == before


def test_the_classifier_sees_the_matrix_unscaled_and_no_patient_on_both_sides():
    table, matrix = cohort()
    matrix = np.column_stack([1000 + 50 * matrix, np.arange(len(matrix))]).astype(np.float32)
    seen = []

    class Spy(ClassifierMixin, BaseEstimator):
        def fit(self, X, y, sample_weight=None):
            self.classes_, self.rows_ = np.unique(y), X[:, -1].astype(int)
            seen.append(("fit", X.copy(), y, sample_weight))
            return self

        def decision_function(self, X):
            rows = X[:, -1].astype(int)
            assert not set(table["patient"][rows]) & set(table["patient"][self.rows_])
            seen.append(("score", X.copy(), None, None))
            return X[:, 1] - X[:, 0]

    original = matrix.copy()
    histofuse.evaluate(table, features=matrix, learner=Spy(), folds=2)
    assert len(seen) == 2 * 2 * (5 + 1)  # in each fold: the inner folds, and then all its rows
    for step, X, y, weights in seen:
        rows = X[:, -1].astype(int)
        assert np.array_equal(X, original[rows])
        assert step == "score" or (np.array_equal(y, table["label"][rows] == "malignant") and len(weights) == len(y))
    assert np.array_equal(matrix, original)


def test_each_folds_ranking_is_that_of_scikit_learn_alone():
    table, matrix = cohort(0.7)
    found = histofuse.evaluate(table, features=matrix, learner=GaussianNB(), folds=3).predictions
    for _, fold in found.groupby("fold"):
        test = table["patient"].isin(fold["patient"])
        scores = GaussianNB().fit(matrix[~test], table["label"][~test]).predict_proba(matrix[test])[:, 1]
        assert roc_auc_score(fold["label"], fold["p_malignant"]) == pytest.approx(
            roc_auc_score(table["label"][test], scores), abs=2e-3
        )


def test_features_that_tell_only_the_patient_fool_a_split_of_images_and_not_ours():
    table, noise = cohort(0)
    matrix = np.repeat(np.random.default_rng(1).normal(size=(PATIENTS, 6)), IMAGES, axis=0) + 0.01 * noise
    ours, naive = (
        histofuse.evaluate(table, features=matrix, learner=KNeighborsClassifier(1), split=split, folds=3)
        for split in ("patient", "image")
    )
    assert auc(naive)["value"] > 0.95
    assert auc(ours)["low"] < 0.5 < auc(ours)["high"]


def test_shuffled_labels_score_as_chance_and_a_run_repeats():
    table, matrix = cohort()
    table["label"] = np.repeat(np.random.default_rng(2).permutation(table["label"][::IMAGES].to_numpy()), IMAGES)
    first, again = (
        histofuse.evaluate(table, features=matrix, learner=RandomForestClassifier(5), folds=3) for _ in range(2)
    )
    assert auc(first)["low"] < 0.5 < auc(first)["high"]
    assert first.predictions.equals(again.predictions)


def test_an_unweighted_classifier_is_calibrated_for_equal_classes():
    """As the report says that it is, although this one follows the commoner class."""
    table, matrix = cohort(1.0, ("benign", "benign", "benign", "malignant"))
    found = histofuse.evaluate(table, features=matrix, learner=KNeighborsClassifier(25), folds=3).predictions
    assert found.groupby("label")["p_malignant"].mean().mean() == pytest.approx(0.5, abs=0.07)


@pytest.mark.parametrize(("inner", "weighted"), [(GaussianNB(), True), (KNeighborsClassifier(), False)])
def test_an_ensemble_is_given_weights_only_if_its_members_take_them(inner, weighted):
    assert Estimator.of(make_pipeline(StandardScaler(), BaggingClassifier(inner))).weighted == weighted


def test_rows_of_a_few_whole_numbers_are_not_taken_for_copies():
    table, matrix = cohort(1.0)
    assert len(histofuse.evaluate(table, features=matrix[:, :3].round(), folds=2).predictions) == len(table)


def test_the_report_is_written_with_the_python_that_repeats_it(tmp_path):
    table, features = cohort()
    learner = LogisticRegression(C=2)
    first = histofuse.evaluate(table, features=features, learner=learner, folds=2, out=tmp_path)
    recipe = json.loads((tmp_path / "metrics.json").read_text())["recipe"]
    assert recipe["learner"] == {"kind": "estimator", "description": "LogisticRegression(C=2)", "weighted": True}
    call = unescape((tmp_path / "report.html").read_text(encoding="utf-8").split("<pre>")[1].split("</pre>")[0])
    assert eval(call).predictions.equals(first.predictions)


@pytest.mark.parametrize("bag", [None, "patient"])
def test_a_classifier_can_take_a_recipes_features_of_images_or_bags(bag, synthetic_files, tmp_path):
    table = pd.DataFrame(rows_of(synthetic_files), columns=["path", "label", "patient"])
    found = histofuse.evaluate(table, "colour-only", learner=GaussianNB(), bag=bag, folds=2, out=tmp_path)
    assert "GaussianNB on colour-only's features" in repr(found)
    assert (len(found.predictions), found.tiles is None or len(found.tiles)) == ((16, 96) if bag else (96, True))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda table, own: histofuse.train(table, learner=GaussianNB(), **own), "classifier cannot be saved"),
        (lambda table, own: histofuse.evaluate(table, learner=LinearRegression(), **own), "Give a scikit-learn"),
        (lambda table, own: histofuse.evaluate(table, learner=GaussianNB, **own), "Give a scikit-learn"),
        (lambda table, own: histofuse.evaluate(table, learner="svm", **own), "Give a scikit-learn"),
        (lambda table, own: histofuse.evaluate(table, test=table, **own), "Put both in one table"),
        (lambda table, own: histofuse.evaluate(table[1:], **own), "240 rows"),
        (lambda *_: histofuse.load_recipe("colour-only+learner.kind=estimator"), "is given in Python"),
    ],
)
def test_what_cannot_be_done_is_refused(call, words):
    table, matrix = cohort()
    with pytest.raises(histofuse.HistofuseError, match=words):
        call(table, {"features": matrix})
