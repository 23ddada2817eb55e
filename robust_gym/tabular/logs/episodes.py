"""A log's rows as episodes: which rows are steps, which end the task, and where episodes start.

A vector env resets by itself, in one of two ways. Gymnasium's spends the next step on it, which
adds a row that pays 0 and leads from the last state to the next start. SB3's does it in the same
step, so the last row's next state is the next start. Where the rows leave open which it was, and
the answer matters, the log is refused until the user says.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from robust_gym.tabular.labels import Names
from robust_gym.tabular.sheets import Sheet

AUTORESETS = ("next_step", "same_step", "disabled")
MOST_ENVS = 256  # whose rows take turns, with no column to tell them apart
SAMPLE = 4096  # rows in which to look for those turns
NEARLY_ALL = 0.9  # of the ends, since a log may join several runs
MANY = 5  # times that a step must close its episode before it is asked about
LONGEST_LIMIT = 10_000  # steps, of a time limit that no column marks
SURPRISE = 16.0  # nats, past which evenly spaced rows that look like resets are asked about
NUMBER_THE_RUNS = "If the log joins several runs, number them in a column 'env'."
SAY_AUTORESET = (
    "Say how the env was reset, with autoreset (--autoreset): 'next_step' for Gymnasium's vector "
    "envs, 'same_step' for SB3's, or 'disabled' if every row is a real step."
)


class Rows(NamedTuple):
    """One number for each row. A pair is `state * A + action`."""

    state: np.ndarray
    pair: np.ndarray
    reward: np.ndarray
    next_state: np.ndarray

    @property
    def follows(self) -> np.ndarray:
        """It starts where the row before it ended."""
        return self.state == np.roll(self.next_state, 1)

    def at(self, places: np.ndarray) -> "Rows":
        return Rows(*(column[places] for column in self))


class Episodes(NamedTuple):
    """The real steps of a log, each env's in the order of time, and where its episodes began."""

    sheet: Sheet
    rows: Rows
    terminated: np.ndarray
    firsts: np.ndarray  # the states in which runs of rows begin
    firsts_are_known: bool  # each run is an episode, so they are a sample of the start distribution


def read_episodes(
    sheet: Sheet, rows: Rows, autoreset: str | None, max_episode_steps: float | None
) -> Episodes:
    order, opens = _in_time(sheet, rows)  # `opens` flags each env's first row
    sheet, rows = replace(sheet, cells=sheet.cells.iloc[order]), rows.at(order)
    if max_episode_steps is not None:
        sheet = _with_time_limit(sheet, rows, opens, autoreset, max_episode_steps)
    flagged = _flagged(sheet)
    renumbered = _before(~opens & (np.diff(_groups(sheet, "episode"), prepend=0) != 0))
    ended = flagged | (renumbered & ~_after(flagged))
    added = _added_rows(sheet, rows, opens, ended, autoreset)
    begins = (opens | _after(ended | added | renumbered)) & ~added
    jumps = ~begins & ~rows.follows
    if "episode" in sheet:
        sheet.refuse(
            jumps,
            "does not follow from the row before it in its episode. If rows were filtered out by "
            "how they turned out, no guarantee holds. If they were only shuffled or lost at "
            "random, say columns={'episode': None}, or --column episode=none.",
        )
    outcome = rows.pair * (rows.next_state.max() + 1) + rows.next_state
    _refuse_unread_ends(sheet, outcome, ended | _before(opens))
    if "truncated" not in sheet and "episode" not in sheet:
        real = ~added
        _refuse_unmarked_limits(sheet.only(real), rows.at(real), (begins | jumps)[real], autoreset)

    def may_be_overwritten(last: np.ndarray) -> bool:
        if autoreset is None and not added.any():
            return _nearly_all(_before(rows.follows), last & _before(~opens))
        return autoreset == "same_step"

    # A next state that a reset overwrote does not tell two outcomes apart.
    terminated = _terminations(sheet, rows.pair if may_be_overwritten(ended) else outcome, ~added)
    position = _positions(begins)
    cut = ended & ~terminated & ((position > 0) | (autoreset is not None))
    kept = ~added
    if may_be_overwritten(cut):  # leaving these out is right even if they were not overwritten
        limits = np.unique(position[cut])
        # Keeping the rows that truly ended at the limit would make ending look likelier than it is.
        kept = position != limits[0] if len(limits) == 1 else ~cut
    firsts = rows.state[begins | jumps]
    return Episodes(sheet.only(kept), rows.at(kept), terminated[kept], firsts, not jumps.any())


def _in_time(sheet: Sheet, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """The order that puts each env's rows together, and in that order, which are an env's first."""
    env, flagged = _groups(sheet, "env"), _flagged(sheet)
    if not env.any():
        sample = rows.state[:SAMPLE], rows.next_state[:SAMPLE], flagged[:SAMPLE]
        env = np.arange(len(sheet)) % _turns(*sample)
    order = np.argsort(env, kind="stable")
    if "episode" in sheet:
        episode = _groups(sheet, "episode")
        same = (np.diff(episode[order]) == 0) | flagged[order][:-1] | (np.diff(env[order]) != 0)
        are_mixed = np.count_nonzero(~same) >= len(np.unique(env * len(sheet) + episode))
        if are_mixed:
            order = np.lexsort((episode, env))
    return order, np.r_[True, np.diff(env[order]) != 0]


def _turns(state: np.ndarray, next_state: np.ndarray, flagged: np.ndarray) -> int:
    """How many envs take turns: the least stride at which every row follows from an earlier one."""
    for envs in range(1, min(MOST_ENVS, len(state) // 8) + 1):
        if ((state[envs:] == next_state[:-envs]) | flagged[:-envs]).all():
            return envs
    return 1


def _with_time_limit(
    sheet: Sheet, rows: Rows, opens: np.ndarray, autoreset: str | None, steps: float
) -> Sheet:
    """With `truncated` at each episode's last step, counting from each marked end."""
    if autoreset is None:
        raise ValueError(f"max_episode_steps needs autoreset. {SAY_AUTORESET}")
    ends, adds_a_row = _flagged(sheet), autoreset == "next_step"
    added = _after(ends) & ~opens & adds_a_row
    position = _positions(opens | _after(ends | added))
    at_limit = (position % (steps + adds_a_row) == steps - 1) & ~added
    fault = f"does not follow from the row before it, so its step is unknown. {NUMBER_THE_RUNS}"
    sheet.refuse(~(rows.follows | opens | _after(ends | at_limit)), fault)
    return replace(sheet, cells=sheet.cells.assign(truncated=sheet.flags("truncated") | at_limit))


def _added_rows(
    sheet: Sheet, rows: Rows, opens: np.ndarray, ended: np.ndarray, autoreset: str | None
) -> np.ndarray:
    """The rows that a reset in the next step added."""
    next_up = _after(ended) & ~opens
    fits = rows.follows & (rows.reward == 0)
    if autoreset == "next_step":
        sheet.refuse(
            next_up & (ended | ~fits),
            "comes after an episode's end, and is not the row that autoreset='next_step' adds, "
            f"which pays 0 and starts in that episode's last state. {NUMBER_THE_RUNS}",
        )
        return next_up
    if autoreset is None:
        start = rows.state[0]
        returns = fits & ~ended & (rows.next_state == start)
        if returns[next_up].all() and (rows.state[next_up] != start).any():
            return next_up
        for ends in ended, _flagged(sheet):  # an added row may have its last episode's number
            next_up = _after(ends) & ~opens
            if _nearly_all(fits & ~ends, next_up):  # they could be first steps that pay 0
                fault = "may record a reset, since it pays 0 and starts where an episode ended."
                sheet.refuse(next_up & fits, f"{fault} {SAY_AUTORESET}")
    return np.zeros(len(sheet), bool)


def _terminations(sheet: Sheet, outcome: np.ndarray, is_step: np.ndarray) -> np.ndarray:
    """The rows that end the task. `done` may also mark a time limit, so the log must tell which."""
    if "terminated" in sheet or "done" not in sheet:
        return sheet.flags("terminated")
    done, truncated = sheet.flags("done"), sheet.flags("truncated")
    goes_on = np.isin(outcome, outcome[is_step & ~done & ~truncated])
    ends = done & np.isin(outcome, outcome[done & ~truncated])
    header = sheet.headers["done"]
    sheet.refuse(
        ends & goes_on & (truncated if "truncated" in sheet else True),
        f"{header!r} may mark a time limit or a true end, since other rows go on after the same "
        f"step. If it marks only true ends, say columns={{'terminated': {header!r}}}, and if only "
        f"time limits, columns={{'truncated': {header!r}}}. Otherwise log both of those columns.",
    )
    return ends


def _refuse_unread_ends(sheet: Sheet, outcome: np.ndarray, is_last: np.ndarray) -> None:
    """A log with no end flag says that episodes never end. Refuse one that looks otherwise."""
    if sheet.can_end or "terminated" in sheet.left_out:
        return
    never = "If episodes never end, say columns={'terminated': None}, or --column terminated=none."
    sheet.refuse_unread_flags(never)
    closing, times = np.unique(outcome[is_last], return_counts=True)
    if "truncated" not in sheet and times.max(initial=0) >= MANY:
        sheet.refuse(
            np.isin(outcome, np.setdiff1d(closing[times >= MANY], outcome[~is_last])),
            "this step always closes its episode, and no column says whether the task ends there. "
            f"Add a column 'terminated'. {never}",
        )


def _refuse_unmarked_limits(
    sheet: Sheet, rows: Rows, begins: np.ndarray, autoreset: str | None
) -> None:
    """Refuse a log that marks no time limit, if the env may have reset itself at one."""
    give = "max_episode_steps (--max-episode-steps), which is inf if there was no time limit"
    if autoreset in ("next_step", "same_step"):
        raise ValueError(f"{sheet.name} has no column 'truncated' or 'episode', so give {give}.")
    if autoreset == "disabled":
        return
    position = _positions(begins)
    signs = rows.reward == 0, np.isin(rows.next_state, rows.state[begins])
    _, period = max(_oddest_period(sign, rows.pair, position) for sign in signs)
    if not period:
        return
    suspects = position % period == period - 1
    is_copied = all(np.array_equal(column[period:], column[:-period]) for column in rows)
    if not is_copied or all(sign[suspects].all() for sign in signs):
        fault = f"may record a reset, as may one row in every {period} after it. {SAY_AUTORESET}"
        sheet.refuse(suspects, f"{fault} For a vector env, also give {give}.")


def _oddest_period(sign: np.ndarray, pair: np.ndarray, position: np.ndarray) -> tuple[float, int]:
    """The surprise, and the period at whose end every row has `sign`; or 0 if there is none."""
    usual = np.bincount(pair, sign)[pair] / np.bincount(pair)[pair]
    surprise = np.bincount(position, -np.log(np.where(sign, usual, 1)))
    always = np.bincount(position, ~sign) == 0
    best = SURPRISE, 0
    for last in np.flatnonzero(always[:LONGEST_LIMIT]).tolist():
        if last and always[last :: last + 1].all():
            best = max(best, (surprise[last :: last + 1].sum(), last + 1))
    return best


def _flagged(sheet: Sheet) -> np.ndarray:
    """The rows that any flag marks as an episode's last."""
    return sheet.flags("terminated") | sheet.flags("truncated") | sheet.flags("done")


def _groups(sheet: Sheet, column: str) -> np.ndarray:
    """Each row's group, numbered as they first appear."""
    if column not in sheet:
        return np.zeros(len(sheet), np.int64)
    return sheet.places(column, Names(sheet.labels(column)))


def _after(flags: np.ndarray) -> np.ndarray:
    return np.r_[False, flags[:-1]]


def _before(flags: np.ndarray) -> np.ndarray:
    return np.r_[flags[1:], False]


def _positions(begins: np.ndarray) -> np.ndarray:
    """How many rows have passed since the last one that is flagged."""
    row = np.arange(len(begins))
    return row - np.maximum.accumulate(np.where(begins, row, 0))


def _nearly_all(flags: np.ndarray, among: np.ndarray) -> bool:
    return bool(among.any() and flags[among].mean() >= NEARLY_ALL)
