"""The shifts that a failure needs."""

from collections.abc import Callable, Sequence

import numpy as np

# For each list of shifts, does the failure remain with those alone? None if the cap is reached.
StillFails = Callable[[list[list[str]]], np.ndarray | None]


def needed_shifts(shifts: Sequence[str], still_fails: StillFails) -> list[str]:
    """Drop shifts until none of the rest can go. `shifts` has the likeliest first."""
    kept, needed = list(shifts), 0
    while kept:
        sizes = [size for size in sorted({0, 1, 2, 3, needed}) if needed <= size < len(kept)]
        firsts = [kept[:size] for size in sizes]
        fails = still_fails(firsts) if firsts else None
        if fails is None:
            break
        if fails.any():
            kept = firsts[int(fails.argmax())]
        if len(kept) < 2:
            break
        fails = still_fails([[other for other in kept if other != name] for name in kept])
        if fails is None or not fails.any():
            break
        # Each of several might be spared only because another is there, so one goes at a time.
        needed = int((~fails).sum())
        kept = [kept[index] for index in np.argsort(fails, kind="stable")[:-1]]
    return kept
