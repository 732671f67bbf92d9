"""The page of one explained image."""

from collections.abc import Sequence

import numpy as np

from histofuse.arrays import Image
from histofuse.explanation.explanation import Explanation
from histofuse.explanation.likeness import MEANINGS
from histofuse.reports import pictures
from histofuse.reports.pages import render

_FAINTEST_SCALE = 2.0  # log-odds: weak evidence must not be stretched until it looks strong


def explanation_page(explanation: Explanation, image: Image, statements: Sequence[str]) -> str:
    scale = max(_FAINTEST_SCALE, float(np.quantile(np.abs(explanation.heat), 0.98)))
    heat = np.clip(explanation.heat / scale, -1, 1)
    return render(
        "explanation",
        e=explanation,
        picture=pictures.jpeg(image, 1400),
        aspect=image.shape[1] / image.shape[0],
        overlay=pictures.overlay(heat, np.sqrt(np.abs(heat))),
        scale=scale,
        meanings=MEANINGS,
        statements=statements,
    )
