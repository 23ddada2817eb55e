"""An MDP as a table with a row for each outcome, and back."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from robust_gym.core.tables import TableSource, plain
from robust_gym.tabular.labels import Labels, Names, initial_of, pick
from robust_gym.tabular.model.outcomes import Outcomes, are_alike, check_size, collect
from robust_gym.tabular.sheets import read_sheet

COLUMNS = ["state", "action", "next_state", "probability", "reward"]


def read(
    source: TableSource, start: Any
) -> tuple[Outcomes, Outcomes, np.ndarray, np.ndarray, Labels]:
    """The outcomes, those of probability 0, the start distribution, legal actions and labels."""
    sheet = read_sheet(source, "The table", COLUMNS, ["terminated", "done"])
    if not sheet.can_end:
        sheet.refuse_unread_flags("If not, remove it.")
    states = Names.in_order([*sheet.labels("state"), *sheet.labels("next_state")])
    actions = Names.in_order(sheet.labels("action"))
    check_size(len(states) * len(actions), "The table (states x actions)")
    pair = sheet.places("state", states) * len(actions) + sheet.places("action", actions)
    next_state, probability = sheet.places("next_state", states), sheet.numbers("probability")
    sheet.refuse(probability < 0, "is negative", "probability")

    allowed = np.zeros((len(states), len(actions)), bool)
    allowed.flat[pair] = True
    idle = allowed.sum(axis=1) == 0
    terminated = sheet.flags("terminated" if "terminated" in sheet else "done")
    if plain(sheet.headers["state"]) == "idstatefrom":  # that is how CRAAM makes a state terminal
        terminated |= idle[next_state]
    fault = "has no rows of its own. Give it some, or mark this one as terminated."
    sheet.refuse(idle[next_state] & ~terminated, fault, "next_state")
    allowed[idle, 0] = True

    rows = np.column_stack([pair, probability, next_state, sheet.numbers("reward"), terminated])
    ends = [(state * len(actions), 1, state, 0, True) for state in np.flatnonzero(idle)]
    labels = Labels(states.labels, actions.labels, idle)
    step = collect(np.vstack([rows, np.array(ends).reshape(-1, 5)]), allowed.size)
    step = step.checked(allowed, sheet.name, labels)
    initial = initial_of(sheet.cell("state", 0) if start is None else start, states)
    impossible = rows[probability == 0]
    impossible[:, 1] = 1
    return step, collect(impossible, allowed.size), initial, allowed, labels


def write(
    steps: Sequence[Outcomes], impossible: Outcomes | None, allowed: np.ndarray, labels: Labels
) -> pd.DataFrame:
    if not are_alike(steps):
        raise ValueError(
            "A table cannot hold this mdp: its dynamics or rewards change with the step"
        )
    rows = steps[0].columns()
    if impossible is not None:
        rows = np.vstack([rows, impossible.columns() * [1, 0, 1, 1, 1]])
    pair, probability, next_state, reward, terminated = rows.T
    state, action = np.divmod(pair.astype(int), len(labels.actions))
    table = pd.DataFrame(
        {
            "state": pick(labels.states, state),
            "action": pick(labels.actions, action),
            "next_state": pick(labels.states, next_state.astype(int)),
            "probability": probability,
            "reward": reward,
            "terminated": terminated.astype(bool),
        }
    )
    return table[allowed[state, action]].reset_index(drop=True)
