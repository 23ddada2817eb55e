"""How far each parameter can go alone, and how far all can go together."""

import math
from collections.abc import Sequence
from typing import Any

import pandas as pd

from robust_gym.analysis.methods.certificate import Certificate
from robust_gym.analysis.methods.curves import Curve
from robust_gym.analysis.space import inward

COLUMNS = (
    *("parameter", "unit", "nominal", "low", "high", "alone_low", "alone_high"),
    *("together_low", "together_high", "uncovered"),
)


def tightest_first(curves: Sequence[Curve]) -> list[Curve]:
    return sorted(curves, key=lambda curve: curve.reach)


def limits_table(curves: Sequence[Curve], certificate: Certificate) -> pd.DataFrame:
    """A limit is NaN where nothing was shown to hold. `uncovered` gives a reason, or is empty."""
    return pd.DataFrame(
        [_row(curve, certificate) for curve in tightest_first(curves)], columns=COLUMNS
    )


def _row(curve: Curve, certificate: Certificate) -> list[Any]:
    span, reason = curve.span, certificate.idle.get(curve.span.name, "")
    alone = [None if reason else curve.limit(side).value for side in (-1, 1)]
    together: list[float | None] = [None, None]
    if span.name in certificate.ranges and span.name not in certificate.reasons:
        together = [inward(span, end) for end in certificate.ranges[span.name]]
    limits = [math.nan if value is None else value for value in (*alone, *together)]
    return [span.name, span.unit, span.nominal, span.low, span.high, *limits, reason]
