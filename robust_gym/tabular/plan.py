"""A policy that the planner found, and what it is worth."""

from collections.abc import Callable, Hashable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from robust_gym.core.checks import Range
from robust_gym.tabular.labels import Labels, Names, pick

if TYPE_CHECKING:
    import pandas as pd


class Plan:
    """A robust-optimal policy. With an infinite horizon, the arrays have no step axis.

    The arrays and `predict` work in indices. `table` and `action` work in your own labels.

    Attributes:
        value: The worst-case value at the start, including any penalties that the adversary pays.
        v: `(H + 1, S)` state values; the last row is 0.
        q: `(H, S, A)` action values; minus infinity for an illegal action that has no outcomes.
            It is computed on first use.
        policy: `(H, S)` best legal actions. Ties go to the lowest. Under `rectangular="s"` the
            plan acts at random, by its `probabilities`, and these are only its likeliest actions.
    """

    _probabilities: np.ndarray | None = None  # of a plan that acts at random
    _account: object = None  # prints in the plan's place

    def __init__(
        self,
        value: float,
        v: np.ndarray,
        q: np.ndarray | Callable[[], np.ndarray],
        policy: np.ndarray,
    ) -> None:
        self.value, self.v, self._q, self.policy = value, v, q, policy

    @cached_property
    def q(self) -> np.ndarray:
        if callable(self._q):
            self._q = self._q()
        return self._q

    def __getstate__(self) -> dict[str, Any]:
        names = "value", "v", "q", "policy", "_labels", "_probabilities"
        return {name: getattr(self, name) for name in names}

    def __repr__(self) -> str:
        return str(self._account or f"Plan(value={self.value!r})")

    @property
    def probabilities(self) -> np.ndarray:
        """`(H, S, A)` chances of each action. They are 0 or 1 unless `rectangular="s"`."""
        if self._probabilities is None:
            return np.eye(len(self._labels.actions))[self.policy]
        return self._probabilities

    def _act(self, *places: Any) -> np.ndarray:
        """The actions at these steps, if there is a step axis, and states."""
        if self._probabilities is None:
            return np.asarray(self.policy[places])
        totals = self._probabilities[places].cumsum(axis=-1)
        draws = np.random.random(totals.shape[:-1]) * totals[..., -1]
        return np.asarray((totals <= draws[..., None]).sum(axis=-1))

    @property
    def observation_space(self) -> spaces.Discrete:
        return spaces.Discrete(self.policy.shape[-1])

    def predict(
        self,
        observation: ArrayLike,
        state: tuple[np.ndarray, ...] | None = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = True,
    ) -> tuple[np.ndarray, tuple[np.ndarray, ...] | None]:
        """SB3's `predict`. The step of the episode travels in `state`, so pass it back.

        A plan that acts at random does so even if `deterministic`, since its value rests on that.
        As SB3's models do, it draws from the global generator, which a sweep seeds.
        """
        if self._has_misleading_numbers:
            raise ValueError(
                "predict takes and gives places in mdp.states and mdp.actions, and this plan's "
                "labels are other numbers. Use plan.action(state) for labels, or plan.policy for "
                "places, or declare every state."
            )
        states = state_indices(observation, self.observation_space)
        if self.policy.ndim == 1:
            return self._act(states), None

        def step_matters() -> bool:
            rule = self.policy if self._probabilities is None else self._probabilities
            return bool((rule[:, states] != rule[0, states]).any())

        steps, state = self._clock.read(states.size, state, episode_start, step_matters)
        return self._act(steps, states.ravel()).reshape(states.shape), state

    def action(self, state: Hashable, step: int = 0) -> Any:
        """What to do in a state, by its label; or None where no action is known."""
        (place,) = self._states.find([state])
        if place < 0 and self._labels.are_all:
            raise ValueError(f"Unknown state {state!r}. The plan has {self._states.labels[:10]}...")
        if place < 0 or (self._labels.idle is not None and self._labels.idle[place]):
            return None
        if self.policy.ndim == 1:
            return self._labels.actions[int(self._act(place))]
        step = Range(0, len(self.policy) - 1, integer=True).check("step", step)
        return self._labels.actions[int(self._act(step, place))]

    def table(self) -> "pd.DataFrame":
        """`state, action, value`, after `step` for a finite horizon. Unknown actions are blank.

        A plan that acts at random has a row for each action that it may take, with a `probability`.
        """
        import pandas as pd

        labels, policy = self._labels, np.atleast_2d(self.policy)
        step, state = np.indices(policy.shape).reshape(2, -1)
        action, chances = policy.ravel(), {}
        if self._probabilities is not None:
            probabilities = self._probabilities.reshape(*policy.shape, -1)
            step, state, action = np.nonzero(probabilities)
            chances["probability"] = probabilities[step, state, action]
        actions = pick(labels.actions, action)
        if labels.idle is not None and labels.idle.any():
            actions = np.where(labels.idle[state], None, actions.astype(object))  # type: ignore[call-overload]
        columns = {"state": pick(labels.states, state), "action": actions, **chances}
        columns["value"] = np.atleast_2d(self.v)[step, state]
        return pd.DataFrame(columns if self.policy.ndim == 1 else {"step": step, **columns})

    @cached_property
    def _labels(self) -> Labels:
        return Labels.numbered(*self.q.shape[-2:])

    @cached_property
    def _states(self) -> Names:
        return Names(self._labels.states)

    @cached_property
    def _has_misleading_numbers(self) -> bool:
        sides = (self._labels.states, self._labels.actions) if self._labels.are_own else ()
        return any(type(x) is int and x != i for side in sides for i, x in enumerate(side))

    @cached_property
    def _clock(self) -> "Clock":
        return Clock(len(self.policy))


class Clock:
    """Reads the step from `predict`'s `state`. Past the horizon it starts again from 0."""

    def __init__(self, horizon: int) -> None:
        self.horizon = horizon
        self._was_bare = False

    def read(
        self,
        count: int,
        state: tuple[np.ndarray, ...] | None,
        episode_start: np.ndarray | None,
        step_matters: Callable[[], bool],
    ) -> tuple[np.ndarray, tuple[np.ndarray]]:
        """The step of each of `count` envs, and the next `state`.

        `step_matters` says whether the first step's actions would be wrong at a later one.
        """
        is_bare = state is None and episode_start is None
        was_bare, self._was_bare = self._was_bare, is_bare
        # The right loop also starts with no state, so only two such calls in a row are suspect.
        if is_bare and was_bare and step_matters():
            raise ValueError(
                "The best action here depends on the step, and predict got no state twice in a "
                "row. Pass back the state that it returns, or episode_start=True at a first step."
            )
        steps = np.zeros(count, np.int64) if state is None else np.ravel(state[0]) % self.horizon
        if len(steps) != count:
            raise ValueError(f"state is for {len(steps)} envs, but there are {count} observations")
        if episode_start is not None:
            steps = np.where(np.ravel(episode_start), 0, steps)
        return steps, (steps + 1,)


def state_indices(observation: ArrayLike, space: spaces.Discrete) -> np.ndarray:
    """Observations as indices from 0, checked, because kernels do not check."""
    states = np.asarray(observation) - space.start
    if states.dtype.kind not in "iu" or states.min() < 0 or states.max() >= space.n:
        raise ValueError(f"observation must lie in {space}, got {observation!r}")
    return states
