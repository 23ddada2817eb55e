"""From a CSV over 10,000 states to a plan, with only the reward range declared."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.timing import interleave, peak_memory, show
from robust_gym.tabular import from_log, solve

STATES, ACTIONS, ROWS = 10_000, 4, 1_000_000


def write_log(rows, path):
    rng = np.random.default_rng(0)
    state, action = rng.integers(STATES, size=rows), rng.integers(ACTIONS, size=rows)
    next_state = (state + (action + 1) * rng.integers(1, 6, size=rows)) % STATES
    columns = {"state": state, "action": action, "reward": next_state % 7, "next_state": next_state}
    pd.DataFrame(columns).to_csv(path, index=False)
    return path


def plan(path):
    return solve(*from_log(path, gamma=0.9, reward_range=(0, 6)))


with tempfile.TemporaryDirectory() as folder:
    paths = {rows: write_log(rows, Path(folder, f"{rows}.csv")) for rows in (ROWS // 10, ROWS)}
    seconds = interleave({rows: partial(plan, path) for rows, path in paths.items()})
show(f"a million rows (peak {peak_memory():.0f} MB)", seconds[ROWS], "s")
show("time at ten times the rows", seconds[ROWS] / seconds[ROWS // 10])
