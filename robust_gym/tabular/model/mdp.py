"""A finite Markov decision process."""

import math
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from robust_gym.core.checks import COUNT, PROBABILITY, Range
from robust_gym.tabular.labels import Labels
from robust_gym.tabular.model import from_arrays, from_env
from robust_gym.tabular.model.outcomes import Outcomes, Payoffs, check_size
from robust_gym.uncertainty.sets import distributions

if TYPE_CHECKING:
    import pandas as pd

    from robust_gym.core.tables import TableSource

MAX_GAMMA = 0.99999  # of an infinite horizon, where the work grows as 1 / (1 - gamma)
MAX_HORIZON = 10_000_000  # steps


def checked_horizon(horizon: Any, gamma: float) -> float:
    """A whole number of steps, or `math.inf`, which None stands for. It checks `gamma` too."""
    PROBABILITY.check("gamma", gamma)
    if horizon is None or horizon == math.inf:
        if gamma > MAX_GAMMA:
            raise ValueError(f"An infinite horizon needs gamma <= {MAX_GAMMA}, got gamma={gamma}")
        return math.inf
    if isinstance(horizon, int | float) and horizon > MAX_HORIZON:
        raise ValueError(
            f"horizon is {horizon}, and the limit is {MAX_HORIZON:,}. Use math.inf with gamma < 1."
        )
    return COUNT.check("horizon", horizon)


class TabularMDP:
    """A finite MDP with sparse outcomes. Build one with `from_env`, `from_arrays` or `from_table`.

    The outcomes stored, and horizon x states x actions, may each reach 500 million, and a finite
    horizon 10 million.

    Attributes:
        n_states: S.
        n_actions: A.
        horizon: H, or `math.inf`.
        gamma: The discount.
        initial: The distribution of the start state, `(S,)`.
        allowed: The legal actions, `(S, A)`.
    """

    _impossible: Outcomes | None = None  # a table's rows of probability 0

    def __init__(
        self,
        steps: Sequence[Outcomes],
        initial: ArrayLike,
        allowed: np.ndarray,
        horizon: Any,
        gamma: float = 1.0,
        *,
        timed: bool = False,
        payoffs: Sequence[Payoffs] = (),
        labels: Labels | None = None,
    ) -> None:
        """`steps` holds each step's outcomes if `timed`, and otherwise those of every step."""
        self.n_states, self.n_actions = allowed.shape
        self.horizon: Any = checked_horizon(horizon, gamma)
        self.gamma = float(gamma)
        if timed and self.horizon > len(steps):
            raise ValueError(
                f"horizon must be at most {len(steps)}, because the dynamics or rewards change "
                f"with the step and end there, got {horizon}"
            )
        check_size(self._rows * allowed.size, "A plan (horizon x states x actions)")
        if not (playable := allowed.any(axis=1)).all():
            raise ValueError(f"allowed leaves state {playable.argmin()} with no legal action")
        self.allowed, self.initial = allowed, self._checked_initial(initial)
        self._steps, self._timed = tuple(steps[: self._rows]), timed
        self._payoffs = tuple(payoffs)
        self._labels = labels or Labels.numbered(*allowed.shape)

    @property
    def states(self) -> Sequence[Hashable]:
        """The label of each index: yours from a table or a log, and otherwise that index."""
        return self._labels.states

    @property
    def actions(self) -> Sequence[Hashable]:
        """The same for actions."""
        return self._labels.actions

    def _checked_initial(self, initial: ArrayLike) -> np.ndarray:
        if np.ndim(initial) == 0:
            state = Range(0, self.n_states - 1, integer=True).check("initial", initial)
            return (np.arange(self.n_states) == state).astype(float)
        if np.shape(initial) != (self.n_states,):
            raise ValueError(
                f"initial must have the shape ({self.n_states},), got {np.shape(initial)}"
            )
        return distributions("initial", initial)

    @classmethod
    def from_env(cls, env: gym.Env | str, horizon: float | None = None, gamma: float = 1.0) -> Self:
        """The exact probabilities of a tabular id, or of a toy-text env with a `P` table.

        Parameters count as they are set now, `action_noise` included. Delays, drops, `onset`,
        `ramp`, wrappers that change behaviour and Taxi's fickle passenger do not fit in a table,
        and are refused.

        Args:
            env: The environment, or its id.
            horizon: Its time limit by default. `math.inf` needs `gamma < 1`.
            gamma: The discount.
        """
        steps, initial, allowed, limit, timed = from_env.read(env)
        horizon = limit if horizon is None else horizon
        if horizon is None:
            raise ValueError("env has no time limit: pass horizon, or math.inf with gamma < 1")
        return cls(steps, initial, allowed, horizon, gamma, timed=timed)

    @classmethod
    def from_arrays(
        cls,
        P: Any,
        R: ArrayLike | None = None,
        initial: ArrayLike = 0,
        horizon: float | None = None,
        gamma: float = 1.0,
        *,
        outcome_rewards: Any = None,
        allowed: ArrayLike | None = None,
        terminal: ArrayLike | None = None,
    ) -> Self:
        """An MDP from its probabilities and rewards.

        Args:
            P: `(S, A, S)`, `(H, S, A, S)`, or a scipy sparse `(S * A, S)`.
            R: `(S, A)` or `(H, S, A)`.
            initial: The start state, or a distribution over states.
            horizon: Needed unless an array gives H. `math.inf` needs `gamma < 1`.
            gamma: The discount.
            outcome_rewards: Rewards that depend on the next state, shaped like `P`; added to `R`.
            allowed: The legal actions, a boolean `(S, A)`. An illegal pair's row may be all zero.
            terminal: The states that end the episode on arrival, a boolean `(S,)`.
        """
        steps, payoffs, legal, length = from_arrays.read(P, R, outcome_rewards, allowed, terminal)
        if horizon is None and length is None:
            raise ValueError("Pass horizon, or horizon=math.inf and gamma < 1")
        if length and horizon not in (None, length):
            raise ValueError(f"horizon is {horizon}, but the arrays have {length} steps")
        timed = length is not None
        return cls(steps, initial, legal, length or horizon, gamma, timed=timed, payoffs=payoffs)

    @classmethod
    def from_table(
        cls,
        table: "TableSource",
        horizon: float | None = None,
        gamma: float = 1.0,
        *,
        start: Any = None,
    ) -> Self:
        """An MDP from a row for each outcome, in your own labels. A pair with none is illegal.

        Args:
            table: A CSV or a DataFrame of `state`, `action`, `next_state`, `probability`, `reward`
                and perhaps `terminated`. CRAAM's names are read too.
            horizon: Infinite by default, which needs `gamma < 1`.
            gamma: The discount.
            start: A state, or a dict of chances by state. By default, the first row's.
        """
        from robust_gym.tabular.model import from_table  # which loads pandas

        horizon = checked_horizon(horizon, gamma)  # before a long file is read
        step, impossible, initial, allowed, labels = from_table.read(table, start)
        mdp = cls([step], initial, allowed, horizon, gamma, labels=labels)
        mdp._impossible = impossible
        return mdp

    def to_table(self) -> "pd.DataFrame":
        """The legal pairs' outcomes, as `from_table` reads them. The start is not among them."""
        from robust_gym.tabular.model import from_table  # which loads pandas

        return from_table.write(self._steps, self._impossible, self.allowed, self._labels)

    @property
    def _rows(self) -> int:
        """How many steps a table over time has: one for an infinite horizon."""
        return 1 if self.horizon == math.inf else self.horizon

    def _at(self, step: int) -> Outcomes:
        return self._steps[step if self._timed else 0]

    def _payoffs_at(self, step: int) -> Payoffs:
        return self._payoffs[step if self._timed else 0]

    def _mean_rewards(self, step: int) -> np.ndarray:
        """For each pair."""
        outcomes = self._at(step)
        if vars(self).get("_means_of") is not outcomes:  # a plan asks again at every step
            self._means_of = outcomes
            self._means = outcomes.total(outcomes.probability * outcomes.reward)
        return self._means

    @cached_property
    def _kernels(self) -> list[Outcomes]:
        """The steps, less those that repeat another's probabilities."""
        return list({id(step.probability): step for step in self._steps}.values())

    @cached_property
    def _most_outcomes(self) -> int:
        """Of any one pair."""
        return max(int(step.sizes.max()) for step in self._kernels)

    @cached_property
    def _terminal(self) -> np.ndarray:
        """The states that end an episode on arrival: as given, or else wherever they always do."""
        if self._payoffs:
            return self._payoffs[0].terminal
        ends, goes_on = np.zeros((2, self.n_states), bool)
        for step in self._kernels:
            ends[step.next_state[step.terminated]] = True
            goes_on[step.next_state[~step.terminated]] = True
        return ends & ~goes_on

    @cached_property
    def _acting(self) -> np.ndarray:
        """The states in which an episode can act: those that legal actions lead to."""
        graph = sparse.csr_matrix((self.n_states,) * 2)
        for step in self._kernels:
            onward = ~step.terminated & np.repeat(self.allowed.ravel(), step.sizes)
            rows = step.start[:: self.n_actions]
            graph += sparse.csr_matrix((onward, step.next_state, rows), graph.shape, copy=True)
        starts = np.flatnonzero(self.initial)
        return np.isfinite(dijkstra(graph, indices=starts, unweighted=True, min_only=True))

    @cached_property
    def _exit(self) -> int | None:
        """A state in which an episode can terminate, if there is one."""
        legal = (self.allowed & self._acting[:, None]).ravel()
        for step in self._kernels:
            if (ends := step.terminated & np.repeat(legal, step.sizes)).any():
                return int(step.next_state[ends].min())
        return None

    def __repr__(self) -> str:
        sizes = f"{self.n_states} states, {self.n_actions} actions"
        return f"<TabularMDP: {sizes}, horizon {self.horizon}, gamma {self.gamma:g}>"
