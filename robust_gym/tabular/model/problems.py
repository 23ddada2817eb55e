"""The named problems behind the tabular ids."""

from collections.abc import Iterator, Sequence

import numpy as np

from robust_gym.tabular.model.mdp import TabularMDP
from robust_gym.tabular.model.outcomes import collect

Layout = tuple[str, ...]  # rows of S (start), F (free), H (hole), C (cliff) and G (goal)

LAKE: Layout = (
    *("SFFFFFFF", "FFFFFFFF", "FFFHFFFF", "FFFFFHFF"),
    *("FFFHFFFF", "FHHFFFHF", "FHFFHFHF", "FFFHFFFG"),
)
CLIFF: Layout = (*["F" * 12] * 3, "S" + "C" * 10 + "G")
# (down, right) for each action, as Gymnasium numbers them. Neighbours are at right angles.
LAKE_MOVES = ((0, -1), (1, 0), (0, 1), (-1, 0))
CLIFF_MOVES = ((-1, 0), (0, 1), (1, 0), (0, -1))


def _landings(
    layout: Layout, moves: Sequence[tuple[int, int]], cell: int, action: int, slip: float
) -> Iterator[tuple[int, float]]:
    """Where a move can end, and how likely that is. A wall stops it."""
    height, width = len(layout), len(layout[0])
    row, column = divmod(cell, width)
    for turn, chance in (0, 1 - slip), (-1, slip / 2), (1, slip / 2):
        down, right = moves[(action + turn) % 4]
        is_inside = 0 <= row + down < height and 0 <= column + right < width
        yield (cell + down * width + right if is_inside else cell), chance


def frozen_lake(layout: Layout, action_reversal: float, slip: float) -> TabularMDP:
    """Holes and the goal absorb. The only reward is 1, for starting the 25th step on the goal."""
    cells = np.array(list("".join(layout)))
    rows = [
        (cell * 4 + action, meant * chance, cell if cells[cell] in "HG" else landing, 0, False)
        for cell, action in np.ndindex(len(cells), 4)
        for taken, meant in ((action, 1 - action_reversal), (action + 2, action_reversal))
        for landing, chance in _landings(layout, LAKE_MOVES, cell, taken, slip)
    ]
    allowed = np.ones((len(cells), 4), bool)
    step = collect(rows, allowed.size).checked(allowed, "The lake")
    last = step._replace(reward=(cells[step.pair // 4] == "G").astype(float))
    starts = cells == "S"
    return TabularMDP([step] * 24 + [last], starts / starts.sum(), allowed, 25, timed=True)


def cliff_walking(horizon: int, slip: float) -> TabularMDP:
    """Each step costs 1. The cliff costs 100 and leads back to the start. The goal terminates."""
    cells = "".join(CLIFF)
    start, rows = cells.index("S"), []
    for cell, action in np.ndindex(len(cells), 4):
        for landing, chance in _landings(CLIFF, CLIFF_MOVES, cell, action, slip):
            outcome = (start, -100) if cells[landing] == "C" else (landing, -1)
            rows.append((cell * 4 + action, chance, *outcome, cells[landing] == "G"))
    allowed = np.ones((len(cells), 4), bool)
    step = collect(rows, allowed.size).checked(allowed, "The cliff")
    return TabularMDP([step], start, allowed, horizon)


def chain(shift: float) -> TabularMDP:
    """Low actions gamble on the paying state 4. `shift` sends a share of those wins to state 3."""
    P, R, a = np.zeros((5, 5, 5)), np.zeros((5, 5)), np.arange(5) / 10
    P[0, :, 1], P[0, :, 3], P[0, :, 4] = 0.4 + a, 0.1 + shift * (0.5 - a), (1 - shift) * (0.5 - a)
    P[1, :, 2], P[1, :, 3] = a, 1 - a
    P[2, :, 4], P[2, :, 3] = a, 1 - a
    P[3, :, 3] = P[4, :, 4] = 1
    R[:3], R[4] = a / 2, 1
    return TabularMDP.from_arrays(P, R, horizon=3)


def rare_state(reach_prob: float) -> TabularMDP:
    """Only state 1, reached with `reach_prob`, has a choice that matters: action 0 is best."""
    P, R = np.zeros((6, 10, 6)), np.zeros((6, 10))
    P[0, :, 1], P[0, :, 2] = reach_prob, 1 - reach_prob
    P[1, :, 3:5], P[1, 0, 3:5] = 1 / 2, (5 / 6, 1 / 6)
    P[2, :, 5] = P[3, :, 3] = P[4, :, 4] = P[5, :, 5] = 1
    R[3], R[5] = 1, 1 / 2
    return TabularMDP.from_arrays(P, R, horizon=3)
