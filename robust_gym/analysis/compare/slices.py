"""Where along each parameter two policies' failures fall."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from robust_gym.analysis.evidence import Rate
from robust_gym.analysis.space import Space
from robust_gym.parameters.knobs import Values
from robust_gym.parameters.spans import Span

SLICES = 5


class Slices(NamedTuple):
    """The worlds, grouped by one parameter. `middles` are the groups' medians."""

    span: Span
    middles: list[float]
    old: list[Rate]
    new: list[Rate]

    @property
    def unevenness(self) -> float:
        """How much the gap between the policies changes along the parameter."""
        return float(
            np.ptp([new.share - old.share for old, new in zip(self.old, self.new, strict=True)])
        )


def slice_up(
    space: Space, worlds: Sequence[Values], old: np.ndarray, new: np.ndarray
) -> list[Slices]:
    """`old` and `new` say in which of the worlds each failed. The most uneven come first."""
    found = []
    for span in space.spans:
        values = np.array([world[span.name] for world in worlds], float)
        group = np.searchsorted(span.quantile(np.arange(1, SLICES) / SLICES), values, "right")
        chosen = [group == each for each in np.unique(group)]
        middles = [float(np.quantile(values[each], 0.5, method="lower")) for each in chosen]
        rates = ([Rate.of(failed[each]) for each in chosen] for failed in (old, new))
        found.append(Slices(span, middles, *rates))
    return sorted(found, key=lambda slices: -slices.unevenness)
