"""A rough forecast of a reproduction's time, from a few images measured on this machine."""

import time
from collections.abc import Sequence

from histofuse.cohort.cohort import Cohort
from histofuse.errors import UnreadableImageError
from histofuse.extraction.loop import one_thread_each
from histofuse.extraction.measuring import measure_images
from histofuse.images.reading import read_image
from histofuse.model.method import Method
from histofuse.recipe.schema import Cnn, Svm

_SECONDS_A_MODEL = 0.05
_SECONDS_A_KERNEL_ENTRY = 1e-7  # in libsvm, with the inner folds
_OPERATIONS_A_SECOND = 5e10
_SECONDS_A_VALUE = 3e-8  # to copy and scale
_ANN_EPOCHS = 30


def extraction_seconds(methods: Sequence[Method], cohort: Cohort, threads: int) -> float:
    blocks = list({block.key: block for method in methods for block in method.training_blocks()}.values())
    with one_thread_each():
        try:
            measure_images([block for block in blocks if not block.view], [read_image(cohort.images[0])])
            started = time.perf_counter()  # with the kernels and networks loaded
            measure_images(blocks, [read_image(cohort.images[0])])
        except UnreadableImageError:  # extraction will report it
            return 0
    return (time.perf_counter() - started) * len(cohort) / threads


def fitting_seconds(method: Method, images: float) -> float:
    """For one model."""
    recipe = method.recipe
    learner, rows = recipe.learner, images * (recipe.augment.negative + recipe.augment.positive) / 2
    width = sum(method.block(name).width for name in recipe.features)
    if isinstance(learner, Cnn):
        from histofuse.learning.networks import PixelNetwork

        trial = PixelNetwork(**learner.model_dump(exclude={"kind"}), device=method.hardware.device)
        return trial.seconds_an_image(width) * rows * learner.epochs
    if isinstance(learner, Svm):
        entries = rows * (rows if rows <= learner.most_exact else learner.landmarks)
        operations = entries * (width + _SECONDS_A_KERNEL_ENTRY * _OPERATIONS_A_SECOND)
    else:
        operations = rows * width * (min(rows, width) + 60 * learner.units * _ANN_EPOCHS) + 1e10
    return _SECONDS_A_MODEL + operations / _OPERATIONS_A_SECOND + rows * width * _SECONDS_A_VALUE
