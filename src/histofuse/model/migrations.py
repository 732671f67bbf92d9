"""Bring the index of an older model file up to today's format, one format at a time."""

from collections.abc import Callable
from typing import Any

import numpy as np

Index = dict[str, Any]


def _from_format_1(index: Index) -> None:
    """Its cut-off for `ok` was a point estimate, and it kept nothing that a bound could come from."""
    head = index.pop("head")
    del head["classes"], head["trust"]["least_confidence"], head["trust"]["error_rate_reached"]
    index |= head
    never = ["unmeasured"] * len(index["card"]["classes"])
    index["trust"] |= {"limits": never, "patient_limits": never, "sensitivity_shown": None}
    content = index["familiarity"].pop("content")
    index["familiarity"] = {
        "appearance": index["familiarity"],
        "content": content,
        "usual_share": 0.02,
        "most_share": 0.4,
    }
    index["card"]["fingerprints"] = np.empty(0, np.intp)
    for stage in (index["first"], *index["second"]):
        stage["scorer"] = stage["scorer"] or {}
    index["second"] = [own if len(own["classes"]) > 1 else {"classes": own["classes"]} for own in index["second"]]


MIGRATIONS: dict[int, Callable[[Index], None]] = {1: _from_format_1}
