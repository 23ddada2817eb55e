"""What must hold of an episode, such as `"tracking_error <= 0.3"`. It is never evaluated."""

import math
import operator
import re
from collections.abc import Iterable, Sequence
from numbers import Real
from typing import NamedTuple

import numpy as np
import pandas as pd

from robust_gym.core.checks import check_choice
from robust_gym.evaluation.simulator import COLUMNS

Require = str | Iterable[str] | None
HIGHER_IS_BETTER = ("episode_return", "is_success")
_OPERATORS = {"<=": operator.le, ">=": operator.ge, "==": operator.eq}
_FORM = re.compile(r"([^<>=!]+?)\s*(<=|>=|==)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)")


class Requirement(NamedTuple):
    column: str
    operator: str
    number: float

    def __str__(self) -> str:
        return f"{self.column} {self.operator} {self.number:.15g}"

    def met(self, values: np.ndarray) -> np.ndarray:
        """NaN, which stands for a missing value too, meets nothing."""
        return _OPERATORS[self.operator](values, self.number)

    def slack(self, values: np.ndarray) -> np.ndarray:
        """From 0, far on the wrong side or missing, through 0.5 on the line, toward 1."""
        gap = (values - self.number) / (abs(self.number) or 1)
        gap = {"<=": -gap, ">=": gap, "==": -abs(gap)}[self.operator]
        return np.nan_to_num(0.5 + np.arctan(gap) / math.pi)


def parse(require: Require) -> tuple[Requirement, ...]:
    if require is None:
        return ()
    texts = list(require) if isinstance(require, Iterable) else [require]
    if isinstance(require, str) or not texts:
        texts = [require]  # type: ignore[list-item]
    return tuple(dict.fromkeys(map(_parse_one, texts)))


def _parse_one(text: object) -> Requirement:
    match = _FORM.fullmatch(text.strip()) if isinstance(text, str) else None
    if not match or not math.isfinite(float(match[3])):
        raise ValueError(
            "require takes one or a list of 'COLUMN OP NUMBER', where OP is <=, >= or ==, such as "
            f"'episode_return >= 900' or 'terminated == 0', got {text!r}"
        )
    return Requirement(match[1], match[2], float(match[3]))


def info_keys_for(columns: Iterable[str]) -> list[str]:
    """Those that a row has only on request."""
    return [name for name in dict.fromkeys(columns) if name not in (*COLUMNS, "is_success")]


def check_column(column: str, columns: Iterable[str]) -> None:
    check_choice("column", column, dict.fromkeys(columns))


def as_numbers(column: str, cells: Sequence[object]) -> np.ndarray:
    """With NaN for a cell that is missing."""
    for cell in cells:
        if not (cell is None or cell is pd.NA or isinstance(cell, Real | np.bool_)):
            raise ValueError(f"{column!r} must hold numbers, but an episode ended with {cell!r}")
    return np.array([math.nan if pd.isna(cell) else cell for cell in cells], float)


def met_in(episodes: pd.DataFrame, requirements: Sequence[Requirement]) -> pd.DataFrame:
    """A column of flags for each requirement. An episode that diverged meets none."""
    numbers = [name for name in episodes if _holds_numbers(episodes[name])]
    met = {}
    for requirement in requirements:
        check_column(requirement.column, numbers)
        values = as_numbers(requirement.column, episodes[requirement.column].tolist())
        met[str(requirement)] = requirement.met(values) & episodes["episode_return"].notna()
    return pd.DataFrame(met)


def _holds_numbers(column: pd.Series) -> bool:
    """Flags with gaps do, though pandas keeps them as objects."""
    return pd.api.types.is_numeric_dtype(column.dropna().infer_objects()) or column.isna().all()


def direction(metric: str, higher_is_better: bool | None) -> bool:
    """Whether higher is better. It is known of two metrics, and never guessed."""
    if higher_is_better is not None:
        return bool(higher_is_better)
    if metric not in HIGHER_IS_BETTER:
        raise ValueError(
            f"Say which way {metric!r} is good: pass higher_is_better=True or False, or "
            "--higher-is-better or --lower-is-better to the command."
        )
    return True
