"""A log's rows as episodes: which rows are steps, which end the task, and where episodes start."""

from typing import NamedTuple

import numpy as np

from robust_gym.tabular.labels import Names
from robust_gym.tabular.logs import ends, resets
from robust_gym.tabular.logs.resets import Rows, after, before, positions
from robust_gym.tabular.tables.sheets import Sheet

MOST_ENVS = 256  # whose rows take turns, with no column to tell them apart
SAMPLE = 4096  # rows in which to look for those turns


class Episodes(NamedTuple):
    """Flags for the rows of the sheet."""

    is_step: np.ndarray  # and no reset
    terminated: np.ndarray
    is_start: np.ndarray  # its state is, or may be, one in which an episode began
    starts_are_known: bool  # so that they are a sample of the start distribution


def read_episodes(sheet: Sheet, states: Names, actions: Names) -> Episodes:
    state, next_state = (sheet.places(name, states) for name in ("state", "next_state"))
    action, marked = sheet.places("action", actions), ends.marked(sheet)
    outcome = (state * len(actions) + action) * len(states) + next_state
    order, opens = _in_time(sheet, state, next_state, marked)
    rows = Rows(
        state[order], action[order], sheet.numbers("reward")[order], next_state[order], opens
    )
    episode, flagged = _groups(sheet, "episode")[order], marked[order]

    def as_in_sheet(values: np.ndarray) -> np.ndarray:
        unsorted = np.empty_like(values)
        unsorted[order] = values
        return unsorted

    renumbered = before((episode != np.roll(episode, 1)) & ~opens)
    ended = flagged | (renumbered & ~after(flagged))
    added, may_be_steps = resets.added_rows(rows, ended)
    if flagged.any() and not added.any():  # the added rows may close episodes, by their numbers
        added, may_be_steps = resets.added_rows(rows, flagged)
    begins = (opens | after(ended | added | renumbered)) & ~added
    jumps = ~begins & ~added & ~rows.follows
    if "episode" in sheet:
        sheet.refuse(
            as_in_sheet(jumps),
            "does not follow from the row before it in its episode. If rows were filtered out by "
            "how they turned out, no guarantee holds. If they were only shuffled or lost at "
            "random, say columns={'episode': None}, or --column episode=none.",
        )

    position = positions(begins | added)
    ends.refuse_unread_ends(sheet, outcome, as_in_sheet(ended | before(opens)))
    is_real = as_in_sheet(~added)
    places = None if jumps.any() else as_in_sheet(position)[is_real]
    terminated = np.zeros(len(sheet), bool)
    terminated[is_real] = ends.terminations(sheet.only(is_real), outcome[is_real], places)

    false = added.copy()
    if may_be_steps or not added.any():
        false |= resets.overwritten_rows(rows, ended & ~terminated[order], position)
    if "truncated" not in sheet and "episode" not in sheet:
        unmarked = np.zeros(len(sheet), bool)
        unmarked[~added] = resets.unmarked_resets(rows.at(~added), (begins | jumps)[~added])
        false |= unmarked
        begins |= after(unmarked)
    is_start = begins | jumps | (added & may_be_steps)
    are_known = not (jumps.any() or may_be_steps)
    return Episodes(as_in_sheet(~false), terminated, as_in_sheet(is_start), are_known)


def _groups(sheet: Sheet, column: str) -> np.ndarray:
    """Each row's group, numbered by its first row."""
    if column not in sheet:
        return np.zeros(len(sheet), np.int64)
    places = sheet.places(column, Names(sheet.labels(column)))
    return np.unique(places, return_index=True)[1][places]


def _in_time(
    sheet: Sheet, state: np.ndarray, next_state: np.ndarray, marked: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The order that puts each env's rows together, and in that order, which are an env's first."""
    env = _groups(sheet, "env")
    if not env.any():
        env = np.arange(len(sheet)) % _turns(state[:SAMPLE], next_state[:SAMPLE], marked[:SAMPLE])
    order = np.argsort(env, kind="stable")
    if "episode" in sheet:
        episode = _groups(sheet, "episode")
        same = (np.diff(episode[order]) == 0) | marked[order][:-1] | (np.diff(env[order]) != 0)
        are_mixed = np.count_nonzero(~same) >= len(np.unique(env * len(sheet) + episode))
        if are_mixed:
            order = np.lexsort((episode, env))
    return order, np.r_[True, np.diff(env[order]) != 0]


def _turns(state: np.ndarray, next_state: np.ndarray, marked: np.ndarray) -> int:
    """How many envs take turns: the least stride at which every row follows from an earlier one."""
    for envs in range(1, min(MOST_ENVS, len(state) // 8) + 1):
        if ((state[envs:] == next_state[:-envs]) | marked[:-envs]).all():
            return envs
    return 1
