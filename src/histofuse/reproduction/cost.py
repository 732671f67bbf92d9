"""A rough forecast of a reproduction's time, from a few images measured on this machine."""

import time
from collections.abc import Sequence

from histofuse.cohort.cohort import Cohort
from histofuse.errors import UnreadableImageError
from histofuse.extraction.measuring import measure_images
from histofuse.images.reading import read_image
from histofuse.method.method import Method
from histofuse.parallel import one_thread_each

_SECONDS_A_MODEL = 0.05
_SECONDS_A_VALUE = 3e-8  # to copy and scale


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
    return _SECONDS_A_MODEL + learner.seconds(rows, width, method.hardware) + rows * width * _SECONDS_A_VALUE
