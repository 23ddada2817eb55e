"""How a report's rows divide into worlds, as its settings tell, and its summary as text."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import pandas as pd

from robust_gym.evaluation.play.grid import LISTED
from robust_gym.evaluation.report.breaking import nominal_level
from robust_gym.parameters.knobs import Values


class PolicyRows(NamedTuple):
    """A policy's rows of a summary, and the nominal values of the env that it played in."""

    policy: str
    rows: pd.DataFrame
    nominal: Values


def world_keys(settings: Mapping[str, Any]) -> list[str]:
    """The columns that tell a policy and a world."""
    keys = ["policy", "parameter", "value"]
    if settings.get("worlds") and "world" not in settings.get("info_keys", ()):
        keys.append("world")
    if settings["cross"] or not settings["grid"]:
        keys += settings["grid"] or settings["nominal"]
    return list(dict.fromkeys(keys))


def grid_by_policy(summary: pd.DataFrame, settings: Mapping[str, Any]) -> Iterator[PolicyRows]:
    """Each policy's rows of the grid, without the listed worlds."""
    is_listed = (summary["parameter"] == LISTED) & bool(settings.get("worlds"))
    for policy, rows in summary[~is_listed].groupby("policy", sort=False):
        nominal = settings.get("nominals", {}).get(policy, settings["nominal"])
        yield PolicyRows(policy, rows, {name: nominal[name] for name in settings["grid"]})


def as_text(summary: pd.DataFrame, axes: Iterable[PolicyRows], most_rows: int | None) -> str:
    """`axes` are the rows of a grid that moves one parameter at a time, if there is one."""
    table = _nominal_first(_with_nominal_named(summary, axes))
    blank = [name for name in ("value", "low", "high") if table[name].isna().all()]
    return table.drop(columns=blank).to_string(
        index=False, na_rep="-", float_format="{:.5g}".format, max_rows=most_rows
    )


def _with_nominal_named(summary: pd.DataFrame, axes: Iterable[PolicyRows]) -> pd.DataFrame:
    summary = summary.copy()
    for _, rows, nominal in axes:
        for name, value in nominal.items():
            levels = rows.loc[rows["parameter"] == name, "value"]
            here = levels.index[levels == nominal_level(levels, value)]
            if not isinstance(value, list | dict):
                summary.loc[here, ["parameter", "value"]] = "nominal", None
    return summary


def _nominal_first(summary: pd.DataFrame) -> pd.DataFrame:
    """Each policy's nominal world once, at the head of its rows."""
    is_nominal = (summary["parameter"] == "nominal") & summary["value"].isna()
    summary = summary[~(is_nominal & summary.duplicated(["policy", "parameter", "value"]))]
    order = pd.DataFrame(
        {"policy": pd.factorize(summary["policy"])[0], "shifted": ~is_nominal[summary.index]}
    )
    return summary.loc[order.sort_values(["policy", "shifted"], kind="stable").index]
