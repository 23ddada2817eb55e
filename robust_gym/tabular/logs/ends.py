"""Where a log's episodes end, and whether the task ended there or was only cut short."""

import numpy as np

from robust_gym.tabular.tables.sheets import Sheet

CHANCE = 1e-3  # below which a pattern is not taken for luck
MANY = 5  # times that an outcome must close an episode before it looks like an end
SAY_NEVER = "If episodes never end, say columns={'terminated': None}, or --column terminated=none."


def marked(sheet: Sheet) -> np.ndarray:
    """The rows that any flag marks as an episode's last."""
    return sheet.flags("terminated") | sheet.flags("truncated") | sheet.flags("done")


def can_end(sheet: Sheet) -> bool:
    return "terminated" in sheet or "done" in sheet


def terminations(sheet: Sheet, outcome: np.ndarray, position: np.ndarray | None) -> np.ndarray:
    """The rows that end the task. `done` may also mark a time limit, so the log must tell which.

    Args:
        sheet: The log.
        outcome: For each row, a number for its state, action and next state.
        position: Each row's place in its episode, from 0; None if the rows are in no order.
    """
    terminated, truncated, done = map(sheet.flags, ("terminated", "truncated", "done"))
    if "terminated" in sheet or "done" not in sheet:
        return terminated

    goes_on = np.isin(outcome, outcome[~done & ~truncated])
    ends = np.isin(outcome, outcome[done & ~truncated])
    unclear = done & ends & goes_on
    if "truncated" in sheet:
        unclear &= truncated
    elif position is not None and unclear.any():
        at_longest = np.count_nonzero(unclear & (position == position.max()))
        if done[ends & goes_on].mean() ** at_longest > CHANCE:  # so there is no time limit
            unclear[:] = False
    header = sheet.header("done")
    sheet.refuse(
        unclear,
        f"{header!r} may mark a time limit or a true end, since other rows go on after the same "
        f"step. If it marks only true ends, say columns={{'terminated': {header!r}}}, and if only "
        f"time limits, columns={{'truncated': {header!r}}}. Otherwise log both of those columns.",
    )
    return done & ends


def refuse_unread_ends(sheet: Sheet, outcome: np.ndarray, is_last: np.ndarray) -> None:
    """A log with no end flag says that episodes never end. Refuse one that looks otherwise."""
    if can_end(sheet) or "terminated" in sheet.absent:
        return
    sheet.refuse_unread_flags(SAY_NEVER)
    closing, times = np.unique(outcome[is_last], return_counts=True)
    if "truncated" not in sheet and (times >= MANY).any():
        always = np.setdiff1d(closing[times >= MANY], outcome[~is_last])
        sheet.refuse(
            np.isin(outcome, always),
            "this step always closes its episode, and no column says whether the task ends there. "
            f"Add a column 'terminated'. {SAY_NEVER}",
        )
