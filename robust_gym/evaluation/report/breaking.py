"""Where, going outward from the nominal world, a policy first fails."""

import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from numbers import Real

import numpy as np
import pandas as pd

from robust_gym.core.checks import FINITE, check_choice
from robust_gym.evaluation.requirements import Requirement, met_in
from robust_gym.parameters.knobs import Values

PASSED, BROKEN = " passed", " broken"  # no parameter has these names
COLUMNS = ["parameter", "direction", "last_pass", "first_fail"]


def reaching(
    summary: pd.DataFrame, threshold: float | None, on: str, metric: str, higher_is_better: bool
) -> pd.DataFrame:
    """The summary, with whether each world passed."""
    threshold = FINITE.check("threshold", threshold)
    check_choice("statistic (on)", on, ("mean", "low", "high", "cvar"))
    if (unknown := summary[on].isna() & summary["mean"].notna()).any():
        policy, name = summary.loc[unknown.idxmax(), ["policy", "parameter"]]
        raise ValueError(
            f"{policy!r} has no {on} of {metric} at some levels of {name}: an interval needs "
            "two episodes that differ."
        )
    passed = summary[on] >= threshold if higher_is_better else summary[on] <= threshold
    return summary.assign(**{PASSED: passed})


def meeting(episodes: pd.DataFrame, keys: list[str], rules: Sequence[Requirement]) -> pd.DataFrame:
    """A row for each value of `keys`: whether it passed, and the requirement that broke most."""
    met = met_in(episodes, rules)
    world = episodes.groupby(keys, sort=False, dropna=False).ngroup()
    judged = episodes.loc[~world.duplicated(), keys].reset_index(drop=True)
    judged[PASSED] = met.all(axis=1).groupby(world).mean() >= 0.5
    judged[BROKEN] = met.groupby(world).mean().idxmin(axis=1)
    return judged


def nominal_level(levels: Iterable[float], nominal: object) -> float:
    """The level that stands for nominal: `np.arange` gives 0.9999999 where 1 was meant."""
    start = float(nominal) if isinstance(nominal, Real) else 0.0  # per-dimension noise
    nearest = min(levels, key=lambda level: abs(level - start), default=start)
    return float(nearest) if math.isclose(nearest, start, rel_tol=1e-6, abs_tol=1e-12) else start


def along_axes(rows: pd.DataFrame, nominal: Values) -> Iterator[dict[str, object]]:
    """For one policy's summary of a grid that moves one parameter at a time, with `PASSED`."""
    for name, value in nominal.items():
        line = rows[rows["parameter"] == name].set_index("value")
        if not line.empty:
            yield from _breaks(name, line, nominal_level(line.index, value))


def across(rows: pd.DataFrame, nominal: Values) -> Iterator[dict[str, object]]:
    """The same for a crossed grid: its axes, then each mildest combination that fails."""
    names = list(nominal)
    centre = {name: nominal_level(rows[name].unique(), nominal[name]) for name in names}
    offsets = rows[names] - pd.Series(centre)
    for name in names:
        line = rows[offsets.drop(columns=name).eq(0).all(axis=1)].set_index(name)
        for found in _breaks(name, line, centre[name]) if len(line) else ():
            yield found | centre | {name: found["first_fail"]}

    for index in _mildest(offsets[~rows[PASSED]]):
        moved = [name for name in names if offsets.at[index, name]]
        if len(moved) > 1:
            first, world = moved[0], rows.loc[index, names]
            line = rows[rows[names].drop(columns=first).eq(world.drop(first)).all(axis=1)]
            direction = "up" if offsets.at[index, first] > 0 else "down"
            sides = _breaks(first, line.set_index(first), centre[first])
            found = next(side for side in sides if side["direction"] == direction)
            yield found | {"parameter": " x ".join(moved)} | world.to_dict()


def _mildest(failures: pd.DataFrame) -> Iterator[Hashable]:
    """The failing worlds that have no other between them and nominal."""
    ordered = failures.loc[failures.abs().sum(axis=1).sort_values(kind="stable").index]
    labels, offsets = ordered.index.to_numpy(), ordered.to_numpy()
    while len(labels):
        yield labels[0]
        beyond = np.all(offsets * np.sign(offsets[0]) >= abs(offsets[0]), axis=1)
        labels, offsets = labels[~beyond], offsets[~beyond]


def _breaks(name: str, line: pd.DataFrame, nominal: float) -> Iterator[dict[str, object]]:
    """Walk outward from `nominal` to the first level that failed, on each side that has a level."""
    passed = line[PASSED]
    sides = [("down", -1), ("up", 1)]
    sides = [side for side in sides if (side[1] * (passed.index - nominal) > 0).any()] or sides[1:]
    for direction, sign in sides:
        last_pass = first_fail = math.nan
        for level, ok in passed.sort_index(ascending=sign > 0).items():
            if sign * (level - nominal) < 0:
                continue
            if not ok:
                first_fail = level
                break
            last_pass = level
        found = dict(zip(COLUMNS, (name, direction, last_pass, first_fail), strict=True))
        if BROKEN in line:
            found["requirement"] = line[BROKEN].get(first_fail)
        yield found
