"""How a score is written, in pages and in the terminal."""

from collections.abc import Mapping

from histofuse.metrics.scores import NOT_SHARES

NOT_ESTIMABLE = "not estimable"


def score_text(value: float | None, name: str, signed: bool = False) -> str:
    """Shares are percentages without the sign, which the heading carries."""
    if value is None:
        return NOT_ESTIMABLE
    sign = "+" if signed else ""
    return f"{value:{sign}.3f}" if name in NOT_SHARES else f"{100 * value:{sign}.1f}"


def interval_text(estimate: Mapping[str, float | None], name: str, signed: bool = False) -> str:
    if estimate["value"] is None:
        return ""
    if estimate["low"] is None:
        return "no interval"
    return f"{score_text(estimate['low'], name, signed)} to {score_text(estimate['high'], name, signed)}"


def estimate_text(estimate: Mapping[str, float | None], name: str, signed: bool = False) -> str:
    interval = interval_text(estimate, name, signed)
    return score_text(estimate["value"], name, signed) + (f" ({interval})" if interval else "")


def unit_of(name: str) -> str:
    return "" if name in NOT_SHARES else ", %"
