"""A policy that the planner found, and what it is worth."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from robust_gym.core.checks import Range
from robust_gym.tabular.labels import Labels, Names, pick
from robust_gym.tabular.stepping import Clock, state_indices

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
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

    value: float
    v: np.ndarray = field(repr=False)
    q: np.ndarray = field(repr=False)
    policy: np.ndarray = field(repr=False)

    @classmethod
    def _lazy(
        cls,
        value: float,
        v: np.ndarray,
        policy: np.ndarray,
        find_q: Callable[[], np.ndarray],
        labels: Labels,
        probabilities: np.ndarray | None = None,
        account: object = None,
    ) -> "Plan":
        """`account` prints in the plan's place."""
        plan = object.__new__(cls)
        vars(plan).update(value=value, v=v, policy=policy, _find_q=find_q, _account=account)
        if labels.are_own:
            vars(plan)["_labels"] = labels
        if probabilities is not None:
            vars(plan)["_probabilities"] = probabilities
        return plan

    def __getattr__(self, name: str) -> Any:
        if name != "q" or "_find_q" not in vars(self):
            raise AttributeError(f"'Plan' object has no attribute {name!r}")
        vars(self)["q"] = self._find_q()
        del vars(self)["_find_q"]
        return self.q

    def __getstate__(self) -> dict[str, Any]:
        state = {"value": self.value, "v": self.v, "q": self.q, "policy": self.policy}
        extras = vars(self).keys() & {"_labels", "_probabilities"}
        return state | {name: vars(self)[name] for name in extras}

    def __repr__(self) -> str:
        return str(vars(self).get("_account") or f"Plan(value={self.value!r})")

    @property
    def probabilities(self) -> np.ndarray:
        """`(H, S, A)` chances of each action. They are 0 or 1 unless `rectangular="s"`."""
        if self._is_random:
            return self._probabilities
        return np.eye(self.q.shape[-1])[self.policy]

    @property
    def _is_random(self) -> bool:
        return "_probabilities" in vars(self)

    def _act(self, *places: Any) -> np.ndarray:
        """The actions at these steps, if there is a step axis, and states."""
        if not self._is_random:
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
            rule = self._probabilities if self._is_random else self.policy
            return bool((rule[:, states] != rule[0, states]).any())

        steps, state = self._clock.read(states.size, state, episode_start, step_matters)
        return self._act(steps, states.ravel()).reshape(states.shape), state

    def action(self, state: Hashable, step: int = 0) -> Any:
        """What to do in a state, by its label; or None where no action is known."""
        (place,) = self._states.find([state])
        if place < 0 and self._own.are_all:
            raise ValueError(f"Unknown state {state!r}. The plan has {self._states.labels[:10]}...")
        if place < 0 or (self._own.idle is not None and self._own.idle[place]):
            return None
        if self.policy.ndim == 1:
            return self._own.actions[int(self._act(place))]
        step = Range(0, len(self.policy) - 1, integer=True).check("step", step)
        return self._own.actions[int(self._act(step, place))]

    def table(self) -> "pd.DataFrame":
        """`state, action, value`, after `step` for a finite horizon. Unknown actions are blank.

        A plan that acts at random has a row for each action that it may take, with a `probability`.
        """
        import pandas as pd

        labels, policy = self._own, np.atleast_2d(self.policy)
        step, state = np.indices(policy.shape).reshape(2, -1)
        action, chances = policy.ravel(), {}
        if self._is_random:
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
    def _own(self) -> Labels:
        n_actions = self._probabilities.shape[-1] if self._is_random else int(self.policy.max()) + 1
        numbered = Labels.numbered(self.policy.shape[-1], n_actions)
        return vars(self).get("_labels", numbered)

    @cached_property
    def _states(self) -> Names:
        return Names(self._own.states)

    @cached_property
    def _has_misleading_numbers(self) -> bool:
        sides = (self._own.states, self._own.actions) if self._own.are_own else ()
        return any(type(x) is int and x != i for side in sides for i, x in enumerate(side))

    @cached_property
    def _clock(self) -> Clock:
        return Clock(len(self.policy))
