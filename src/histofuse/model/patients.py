"""One answer for each patient, by the one rule that `predict` applies and `evaluate` scores."""

import numpy as np

from histofuse.arrays import Indices, Mask, Matrix
from histofuse.learning.bags import BagScorer
from histofuse.metrics.outcomes import mean_by
from histofuse.model.answers import OK, UNFAMILIAR, Answers
from histofuse.model.predictor import Predictor


def images_used(answers: Answers, patients: Indices) -> Mask:
    """Mark each patient's familiar images or, if they have none, the readable ones. `patients` counts from 0."""
    return np.where(np.bincount(patients, answers.familiar)[patients] > 0, answers.familiar, answers.readable)


def patient_probabilities(answers: Answers, patients: Indices) -> Matrix:
    """Average the images' own probabilities. Smoothing would add nothing to a mean, and has another threshold."""
    own = answers.probabilities if answers.own is None else answers.own
    return mean_by(patients, np.nan_to_num(own), images_used(answers, patients))


def patient_answers(predictor: Predictor, answers: Answers, patients: Indices) -> Answers:
    """Answer for each patient's mean probabilities."""
    probabilities = patient_probabilities(answers, patients)
    predicted = predictor.decide(probabilities)
    joined = Answers(probabilities, predicted, np.full(len(predicted), OK, object), np.full(len(predicted), "", object))
    joined.mark_uncertain(predictor.trust.doubts(probabilities, predicted, of_patients=True))
    # One slide can hold the finding, so none may be outvoted or missing. Of many images, a few are wrong by chance.
    of_bags, images = isinstance(predictor.first.scorer, BagScorer), np.bincount(patients)
    differing = (answers.familiar if of_bags else answers.status == OK) & (answers.predicted != predicted[patients])
    for odd, words in ((differing, "has another answer"), (~answers.readable, "cannot be read")):
        too_many = np.bincount(patients, odd) > (0 if of_bags else predictor.trust.error_rate) * images
        reason = f"one of their slides {words}" if of_bags else f"a part of their images {words}"
        joined.mark_uncertain(np.where(too_many, reason, "").astype(object))
    inherited, rows = np.full(len(joined), "", object), predictor.doubted_as_input(answers)
    inherited[patients[rows]] = answers.reason[rows]
    joined.mark_uncertain(inherited)
    read, known = np.bincount(patients, answers.readable), np.bincount(patients, answers.familiar)
    strange = 2 * known < read
    joined.status[strange], joined.reason[strange] = UNFAMILIAR, "most of their images are unfamiliar"
    joined.mark_unreadable(dict.fromkeys(np.flatnonzero(read == 0).tolist(), "none of their images can be read"))
    return joined
