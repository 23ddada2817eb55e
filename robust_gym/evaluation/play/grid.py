"""The shifted worlds that a sweep visits."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

from robust_gym.parameters.knobs import Knobs, Values
from robust_gym.parameters.spans import Tunable

MAX_POINTS = 100_000
LISTED = "world"  # the `parameter` of a world that no grid gave

Grid = Mapping[str, Iterable[float]]
Listed = Mapping[str, Values] | Sequence[Values]


class Point(NamedTuple):
    """One world. `params` holds every swept parameter; a crossed point has no one `value`."""

    parameter: str
    value: float
    params: dict[str, Any]
    name: str | None = None  # of a listed world


class Worlds:
    """A grid of levels, a list of worlds or both, checked against a simulator.

    Attributes:
        levels: Each parameter's levels in the grid, without repeats.
        nominal: Each swept parameter's value in the environment as it was made.
        points: The worlds to visit.
    """

    def __init__(
        self, subject: Tunable, grid: Grid | None, listed: Listed | None = None, cross: bool = False
    ) -> None:
        if (grid is not None or listed is None) and not (isinstance(grid, Mapping) and grid):
            raise ValueError(
                "grid must map at least one parameter to its levels, such as "
                f"{{'action_noise': [0, 0.2]}}, got {grid!r}"
            )
        knobs = subject.knobs
        self.levels = {name: _levels(name, given, knobs) for name, given in (grid or {}).items()}
        knobs.check({name: levels[0] for name, levels in self.levels.items()})  # no part twice
        self.cross = bool(cross) and len(self.levels) > 1
        size = (math.prod if self.cross else sum)(map(len, self.levels.values()))
        if size > MAX_POINTS:
            raise ValueError(f"grid has {size:,} points, and the limit is {MAX_POINTS:,}")
        named = {} if listed is None else _named(listed, knobs, self.levels)
        self.nominal = subject.nominal(dict.fromkeys(itertools.chain(self.levels, *named.values())))
        self.points = self._crossed() if self.cross else self._one_at_a_time()
        self.points += [
            Point(LISTED, float(index), self.nominal | params, name)
            for index, (name, params) in enumerate(named.items())
        ]
        for point in self.points:
            subject.check(point.params)

    def settings(self) -> dict[str, Any]:
        """What a report records of them."""
        settings = {"grid": self.levels, "nominal": self.nominal, "cross": self.cross}
        listed = sum(point.name is not None for point in self.points)
        return settings | ({"worlds": listed} if listed else {})

    def _one_at_a_time(self) -> list[Point]:
        return [
            Point(name, float(level), {**self.nominal, name: level})
            for name, levels in self.levels.items()
            for level in levels
        ]

    def _crossed(self) -> list[Point]:
        combinations = itertools.product(*self.levels.values())
        moved = [dict(zip(self.levels, values, strict=True)) for values in combinations]
        return [Point(" x ".join(self.levels), math.nan, self.nominal | each) for each in moved]


def _levels(name: str, given: object, knobs: Knobs) -> list[Any]:
    levels = list(itertools.islice(given, MAX_POINTS + 1)) if isinstance(given, Iterable) else []
    if not levels or not all(isinstance(level, Real) for level in levels):
        raise ValueError(f"grid[{name!r}] must be a list of one or more numbers, got {given!r}")
    domain = knobs.describe(name).domain
    return list(dict.fromkeys(domain.check(name, level) for level in levels))


def _named(listed: object, knobs: Knobs, spelled: Iterable[str]) -> dict[str, dict[str, Any]]:
    """Each world by its name, with one spelling for each part."""
    if isinstance(listed, Iterable) and not isinstance(listed, Mapping | str):
        listed = dict(enumerate(itertools.islice(listed, MAX_POINTS + 1)))
    if not (isinstance(listed, Mapping) and listed):
        raise ValueError(f"worlds must be a list or a dict of one or more worlds, got {listed!r}")
    if len(listed) > MAX_POINTS:
        raise ValueError(f"worlds has too many entries: the limit is {MAX_POINTS:,}")
    spellings, named = {knobs.locate(name): name for name in spelled}, {}
    for key, params in listed.items():
        if not isinstance(params, Mapping) or not str(key) or str(key) in named:
            raise ValueError(
                "Each of worlds needs a name of its own and a dict of parameters, such as "
                f"{{'icy': {{'friction_scale': 0.3}}}}, got {key!r}: {params!r}"
            )
        try:
            checked = knobs.check(params)
        except ValueError as error:
            raise ValueError(f"worlds[{key!r}]: {error}") from None
        named[str(key)] = {spellings.setdefault(knobs.locate(k), k): v for k, v in checked.items()}
    return named
