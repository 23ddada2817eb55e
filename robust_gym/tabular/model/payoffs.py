"""What the user said that outcomes pay, those that `P` lacks included."""

from typing import NamedTuple

import numpy as np
from scipy import sparse


class Payoffs(NamedTuple):
    """The rewards that the user gave for one step, for every outcome, whether or not `P` has it."""

    base: np.ndarray  # for each pair
    extra: sparse.csr_matrix | None  # for each pair and next state, added to that
    terminal: np.ndarray  # for each state

    def of(self, pair: np.ndarray, next_state: np.ndarray) -> np.ndarray:
        if self.extra is None or not len(pair):
            return self.base[pair]
        return self.base[pair] + np.asarray(self.extra[pair, next_state]).ravel()
