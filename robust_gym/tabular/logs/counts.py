"""A log, checked against what the user declared, and counted."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from robust_gym.core.tables import TableSource
from robust_gym.tabular.labels import OTHER, Labels, Names, listed
from robust_gym.tabular.logs.episodes import Episodes, Rows, read_episodes
from robust_gym.tabular.model.outcomes import check_size
from robust_gym.tabular.sheets import Sheet, read_sheet

ROUNDING = 1e-9  # between rewards that should be equal, as a share of their size

Triple = tuple[Any, Any, Any]  # a state, an action and a next state
Possible: TypeAlias = (
    Callable[[Any, Any], Iterable[Hashable]]
    | Mapping[tuple[Any, Any], Iterable[Hashable]]
    | TableSource
)


class Counts(NamedTuple):
    """An outcome's key is `(pair * S + next state) * 2 + terminated`."""

    states: Names
    labels: Labels
    keys: np.ndarray  # of the outcomes that were seen, in order
    seen: np.ndarray  # how often each was
    rewards: np.ndarray  # the mean of each
    possible: np.ndarray | None  # the keys of the declared outcomes
    episodes: Episodes


def count(
    sheet: Sheet,
    declared: list[Hashable] | None,
    possible: Possible | None,
    kind: str,
    autoreset: str | None,
    max_episode_steps: float | None,
) -> Counts:
    """`kind` says what fixes a reward."""
    shown = [*sheet.labels("state"), *sheet.labels("next_state")]
    actions = Names.in_order(sheet.labels("action"))
    check_size(10 * len(declared or ()) * len(actions), "The log (10 x states x actions)")
    states = Names.in_order(shown) if declared is None else Names(declared)
    check_size(10 * len(states) * len(actions), "The log (10 x states x actions)")
    triples = [] if possible is None else _triples(possible, states, actions)
    if declared is None and possible is None:
        states.add(OTHER)
    elif declared is None:
        states = Names.in_order([*shown, *(next_state for _, _, next_state in triples)])

    state, next_state = (sheet.places(name, states) for name in ("state", "next_state"))
    for name, places in ("state", state), ("next_state", next_state):
        sheet.refuse(places < 0, "is not among the declared states", name)
    pair = state * len(actions) + sheet.places("action", actions)
    rows = Rows(state, pair, sheet.numbers("reward"), next_state)
    episodes = read_episodes(sheet, rows, autoreset, max_episode_steps)
    sheet, rows = episodes.sheet, episodes.rows
    keys = (rows.pair * len(states) + rows.next_state) * 2 + episodes.terminated
    possible_keys = None
    if possible is not None:
        possible_keys = _keys(triples, states, actions, sheet.can_end)
        fault = "is one that `possible` rules out for this row's state and action"
        sheet.refuse(~np.isin(keys, possible_keys), fault, "next_state")
    if kind != "noisy":
        _check_rewards(sheet, rows.reward, rows.pair if kind == "pair" else keys, kind)

    distinct, which, seen = np.unique(keys, return_inverse=True, return_counts=True)
    idle = np.bincount(rows.state, minlength=len(states)) == 0
    labels = Labels(states.labels, actions.labels, idle, are_all=declared is not None)
    rewards = np.bincount(which, rows.reward) / seen
    return Counts(states, labels, distinct, seen, rewards, possible_keys, episodes)


def _triples(possible: Any, states: Names, actions: Names) -> list[Triple]:
    if isinstance(possible, Mapping):
        return [(*pair, each) for pair, onward in possible.items() for each in _several(onward)]
    if not callable(possible):
        table = read_sheet(possible, "possible", ["state", "action", "next_state"])
        return list(zip(*map(table.column, ("state", "action", "next_state")), strict=True))
    triples = []
    for state in states.labels:
        for action in actions.labels:
            with suppress(LookupError):  # of a pair that is illegal
                triples += [(state, action, each) for each in _several(possible(state, action))]
        check_size(10 * len(triples), "possible (10 x its outcomes)")
    return triples


def _several(onward: Any) -> Iterable[Hashable]:
    is_one = isinstance(onward, str) or not isinstance(onward, Iterable)
    return [onward] if is_one else listed(onward, "possible")


def _keys(triples: list[Triple], states: Names, actions: Names, ends: bool) -> np.ndarray:
    state, action, next_state = (
        _places(names, [triple[column] for triple in triples])
        for column, names in enumerate((states, actions, states))
    )
    known = (state >= 0) & (action >= 0)
    if (stray := known & (next_state < 0)).any():
        raise ValueError(f"possible leads outside the declared states: {triples[stray.argmax()]}")
    keys = ((state * len(actions) + action) * len(states) + next_state)[known] * 2
    return np.unique(np.r_[keys, keys + ends])


def _places(names: Names, labels: list[Hashable]) -> np.ndarray:
    distinct = list(dict.fromkeys(labels))
    places = dict(zip(distinct, names.find(distinct, as_numbers=True), strict=True))
    return np.array([places[label] for label in labels], np.int64)


def _check_rewards(sheet: Sheet, reward: np.ndarray, groups: np.ndarray, kind: str) -> None:
    _, firsts, which = np.unique(groups, return_index=True, return_inverse=True)
    if (differs := ~np.isclose(reward, reward[firsts][which], rtol=ROUNDING, atol=0)).any():
        row = int(differs.argmax())
        earlier = firsts[which[row]]
        sheet.refuse(
            differs,
            f"contradicts rewards={kind!r}: row {sheet.cells.index[earlier]} has "
            f"{reward[earlier]:g} for the same {kind}, of state {sheet.cell('state', row)!r} and "
            f"action {sheet.cell('action', row)!r}. If rewards vary, say rewards='noisy'.",
            "reward",
        )
