"""One step's dynamics, stored sparsely."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from robust_gym.core.jit import kernel
from robust_gym.tabular.labels import Labels
from robust_gym.uncertainty.sets import check_rows

MAX_ENTRIES = 500_000_000


def check_size(entries: float, what: str) -> None:
    if entries > MAX_ENTRIES:
        raise ValueError(f"{what} needs {entries:,.0f} entries, and the limit is {MAX_ENTRIES:,}")


class Outcomes(NamedTuple):
    """Pair `s * A + a` has the outcomes from `start[pair]` up to `start[pair + 1]`.

    They have positive probability, are distinct, and are sorted by next state.
    """

    start: np.ndarray
    probability: np.ndarray
    next_state: np.ndarray
    reward: np.ndarray
    terminated: np.ndarray

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.start)

    @property
    def pair(self) -> np.ndarray:
        """Each outcome's pair."""
        return np.repeat(np.arange(len(self.start) - 1), self.sizes)

    def total(self, values: np.ndarray) -> np.ndarray:
        """The sum of one number per outcome, for each pair."""
        return np.bincount(self.pair, values, minlength=len(self.start) - 1)

    def values(self, future: np.ndarray) -> np.ndarray:
        """Each outcome's worth, given each next state's discounted value."""
        return self.reward + np.where(self.terminated, 0.0, future[self.next_state])

    def advance(self, visits: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The chance of each state a step later, under the action probabilities `weights`."""
        flow = (visits[:, None] * weights).ravel()[self.pair] * self.probability * ~self.terminated
        return np.bincount(self.next_state, flow, len(visits))

    def columns(self) -> np.ndarray:
        """A row `(pair, probability, next state, reward, terminated)` for each outcome."""
        return np.column_stack([self.pair, *self[1:]])

    def checked(self, allowed: np.ndarray, name: str, labels: Labels | None = None) -> "Outcomes":
        """Check each pair's distribution, and make it sum to 1. An illegal pair may be empty."""

        def place(pair: int) -> str:
            return f"{name}, {(labels or Labels.numbered(*allowed.shape)).of_pair(pair)},"

        totals = self.total(self.probability)
        totals[(self.sizes == 0) & ~allowed.ravel()] = 1
        check_rows(totals, self.total(~(self.probability >= 0)) > 0, place)
        if (bad := ~np.isfinite(self.reward)).any():
            raise ValueError(f"{place(self.pair[bad.argmax()])} has a NaN or infinite reward")
        return self._replace(probability=self.probability / np.repeat(totals, self.sizes))


def are_alike(steps: Sequence[Outcomes]) -> bool:
    return all(all(map(np.array_equal, steps[0], other)) for other in steps[1:])


def group(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Number the rows of `Outcomes.columns` that differ in more than probability, in order."""
    keys, index = np.unique(table[:, [0, 2, 3, 4]] + 0.0, axis=0, return_inverse=True)
    return keys, index.ravel()


def collect(rows: np.ndarray | list[tuple], n_pairs: int) -> Outcomes:
    """Build `Outcomes` from rows like those of `columns`, in any order and with repeats."""
    table = np.asarray(rows, float).reshape(-1, 5)
    table = table[table[:, 1] != 0]
    keys, index = group(table)
    pair, next_state, reward, terminated = keys.T
    return Outcomes(
        np.searchsorted(pair, np.arange(n_pairs + 1)),
        np.bincount(index, np.where(table[:, 1] > 0, table[:, 1], np.nan)),  # hides no negative
        next_state.astype(np.int32),
        reward.copy(),
        terminated.astype(bool),
    )


def joined(first: Outcomes, second: Outcomes | None = None) -> Outcomes:
    """As `collect` would give for the outcomes of both, which are in order already."""
    size = np.count_nonzero(first.probability != 0)
    if second is None and size == len(first.probability):
        return first
    size += 1 if second is None else np.count_nonzero(second.probability != 0)
    out = Outcomes(np.zeros_like(first.start), *(np.empty(size, x.dtype) for x in first[1:]))
    if second is None:
        _drop_zeros(first, out)
    else:
        _join(first, second, out)
    return Outcomes(out.start, *(column[: out.start[-1]] for column in out[1:]))


@kernel()
def _drop_zeros(step: Outcomes, out: Outcomes) -> None:
    """`out` needs one place to spare, since writing every outcome saves a branch."""
    count = np.uint64(0)
    for pair in range(len(out.start) - 1):
        for i in range(np.uint64(step.start[pair]), np.uint64(step.start[pair + 1])):
            out.probability[count] = step.probability[i]
            out.next_state[count], out.reward[count], out.terminated[count] = _key(step, i)
            count += np.uint64(step.probability[i] != 0)
        out.start[pair + 1] = count


@kernel(inline="always")
def _key(step: Outcomes, index: int) -> tuple[int, float, bool]:
    return step.next_state[index], step.reward[index], step.terminated[index]


@kernel()
def _join(first: Outcomes, second: Outcomes, out: Outcomes) -> None:
    count = i = j = 0
    for pair in range(len(out.start) - 1):
        first_end, second_end = first.start[pair + 1], second.start[pair + 1]
        while i < first_end or j < second_end:
            if j == second_end or (i < first_end and _key(first, i) <= _key(second, j)):
                key, probability = _key(first, i), first.probability[i]
                i += 1
                if j < second_end and _key(second, j) == key:
                    probability += second.probability[j]
                    j += 1
            else:
                key, probability = _key(second, j), second.probability[j]
                j += 1
            if probability:
                out.probability[count] = probability
                out.next_state[count], out.reward[count], out.terminated[count] = key
                count += 1
        out.start[pair + 1] = count


def with_action_noise(outcomes: Outcomes, chance: float, n_actions: int) -> Outcomes:
    """The dynamics when a uniformly random action replaces the chosen one with this chance."""
    check_size(len(outcomes.probability) * n_actions, "Mixing in action_noise")
    table = outcomes.columns()
    state, taken = np.divmod(table[:, 0], n_actions)
    parts = []
    for chosen in range(n_actions):
        weight = chance / n_actions + (1 - chance) * (taken == chosen)
        parts.append(
            np.column_stack([state * n_actions + chosen, table[:, 1] * weight, table[:, 2:]])
        )
    return collect(np.concatenate(parts), len(outcomes.sizes))


class Payoffs(NamedTuple):
    """The rewards that the user gave for one step, for every outcome, whether or not `P` has it."""

    base: np.ndarray  # for each pair
    extra: sparse.csr_array | None  # for each pair and next state, added to that
    terminal: np.ndarray  # for each state

    def of(self, pair: np.ndarray, next_state: np.ndarray) -> np.ndarray:
        if self.extra is None or not len(pair):
            return self.base[pair]
        return self.base[pair] + self.extra[pair, next_state]
