"""How a report's rows divide into worlds, as its settings tell."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import pandas as pd

from robust_gym.evaluation.grid import LISTED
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
