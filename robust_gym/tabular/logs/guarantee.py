"""A plan with a guarantee, from a table of what happened."""

import math
import textwrap
import warnings
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from robust_gym._checks import FINITE, Range, check_choice
from robust_gym.tabular.labels import initial_of, pick
from robust_gym.tabular.logs.confidence import Declared, Estimate, estimate
from robust_gym.tabular.logs.counts import Possible, count
from robust_gym.tabular.model.mdp import TabularMDP
from robust_gym.tabular.model.outcomes import check_size, joined
from robust_gym.tabular.planner.bellman import Bellman
from robust_gym.tabular.planner.limits import LinedUp
from robust_gym.tabular.tables.sheets import Sheet, Source

CONFIDENCE = Range(0, 1, open_low=True, open_high=True)
FIXED_BY = {
    "pair": "a state and an action fix the reward",
    "outcome": "a state, an action and their outcome fix the reward",
    "noisy": "rewards are random",
}
MOST_PRINTED = 5  # pairs


class LogIntervals(LinedUp):
    """What a log leaves open. It prints its guarantee, and what that assumes."""

    def __init__(
        self, mdp: TabularMDP, found: Estimate, confidence: float, assumed: list[str]
    ) -> None:
        self._mdp, self._limits, self._tries = mdp, found.limits, found.tries
        self._confidence, self._assumed = confidence, assumed

    @property
    def lower(self) -> np.ndarray:
        return self._dense(self._limits.lower, np.zeros(len(self._tries)))

    @property
    def upper(self) -> np.ndarray:
        return self._dense(self._limits.upper, self._limits.unlisted_upper)

    def _dense(self, listed: np.ndarray, unlisted: np.ndarray) -> np.ndarray:
        """`(S, A, S)`, in which ending in a state and going on from it are added up."""
        mdp, step = self._mdp, self._limits.outcomes
        check_size(2 * mdp.allowed.size * mdp.n_states, "A dense array of these intervals")
        dense = np.zeros((mdp.allowed.size, 2 * mdp.n_states))
        dense[:, self._limits.unlisted_keys] = unlisted[:, None]
        dense[step.pair, 2 * step.next_state + step.terminated] = listed
        return np.minimum(dense.reshape(*mdp.allowed.shape, -1, 2).sum(axis=-1), 1)

    @cached_property
    def _solved(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The guaranteed values, the plain ones, and the plain policy."""
        return Bellman(self._mdp, self).run()[0], *Bellman(self._mdp, None).run()

    def wanted(self) -> pd.DataFrame:
        """`state, action, tries, gap`: the pairs where more data would help most, in that order.

        The gaps of all the pairs that the plain plan takes add up to its lead over the guarantee.
        """
        mdp, (sure, _, policy) = self._mdp, self._solved
        q, visits = Bellman(mdp, None).action_values(sure), mdp.initial
        gaps, everywhere = np.zeros(mdp.allowed.shape), np.arange(mdp.n_states)
        steps = mdp.horizon
        if steps == math.inf:
            steps = math.ceil(math.log(1e-6) / math.log(max(mdp.gamma, 1e-6)))
        for step in range(steps):
            h = min(step, mdp._rows - 1)
            gaps[everywhere, policy[h]] += visits * (q[h, everywhere, policy[h]] - sure[h])
            visits = mdp.gamma * mdp._at(0).advance(visits, np.eye(mdp.n_actions)[policy[h]])
        order = np.argsort(-gaps, axis=None, kind="stable")
        order = order[gaps.flat[order] > 0]
        state, action = np.divmod(order, mdp.n_actions)
        columns = {"state": pick(mdp.states, state), "action": pick(mdp.actions, action)}
        return pd.DataFrame(
            columns | {"tries": self._tries[order].astype(int), "gap": gaps.flat[order]}
        )

    def __repr__(self) -> str:
        sure, plain = (self._mdp.initial @ v[0] for v in self._solved[:2])
        tries = self._tries.reshape(self._mdp.allowed.shape)
        untried = np.count_nonzero(tries[tries.any(axis=1)] == 0)
        paragraphs = [
            f"With {100 * self._confidence:.6g}% confidence, the plan earns at least {sure:.5g}. "
            f"Taking the {self._tries.sum():,.0f} rows at their word gives {plain:.5g}, with no "
            "guarantee.",
            f"The guarantee assumes that {'; '.join(self._assumed)}.",
        ]
        if untried:
            paragraphs.append(f"The plan cannot use pairs that were never tried: {untried:,} here.")
        lines = [textwrap.fill(paragraph, 100) for paragraph in paragraphs]
        if len(wanted := self.wanted().head(MOST_PRINTED)):
            table = wanted.to_string(index=False, float_format="{:.3g}".format)
            lines += ["More data would help most here:", table]
        return "\n".join(lines)


def from_log(
    log: Source,
    gamma: float = 1.0,
    horizon: float | None = None,
    *,
    reward_range: Sequence[float] | None = None,
    confidence: float = 0.95,
    states: Iterable[Any] | None = None,
    start: Any = None,
    possible: Possible | None = None,
    rewards: str = "outcome",
    columns: Mapping[str, str] | None = None,
) -> tuple[TabularMDP, LogIntervals]:
    """Count a log into an MDP, and intervals that hold the true one with this confidence.

    `solve(mdp, intervals)` is then a plan that earns at least its `value` in the logged world.
    Print the plan or the intervals to see what that assumes. The limit is 20 million rows, or 1 GB.

    Args:
        log: A CSV or a DataFrame of `state`, `action`, `reward` and `next_state`, and perhaps
            `terminated` and `episode`. Labels are numbers or text.
        gamma: The discount.
        horizon: Infinite by default, which needs `gamma < 1`.
        reward_range: The lowest and highest that any step can pay. By default the log's own, with
            a warning.
        confidence: The chance that the guarantee holds.
        states: All of them. Otherwise a step may lead to one that the log never shows.
        start: A state, or a dict of chances by state. By default, the log's first.
        possible: The next states of each pair: a function of the state and the action, a dict by
            both, or a table of `state`, `action` and `next_state`. By default, every state.
        rewards: What fixes a reward: the `"pair"`, its `"outcome"` too, or nothing (`"noisy"`).
        columns: Your names for the columns, such as `{"state": "wear"}`.
    """
    check_choice("rewards", rewards, FIXED_BY)
    confidence = CONFIDENCE.check("confidence", confidence)
    needed, optional = ["state", "action", "reward", "next_state"], ["terminated", "episode"]
    sheet = Sheet(log, "The log", needed, optional, columns)
    paid = sheet.numbers("reward")
    declared = Declared(rewards, *_reward_range(sheet, paid, reward_range), confidence)
    counts = count(sheet, paid, states, possible, rewards)
    found = estimate(counts, declared)
    mdp = TabularMDP(
        steps=[joined(found.plain)],
        initial=initial_of(sheet.cell("state", 0) if start is None else start, counts.states),
        allowed=(found.plain.sizes > 0).reshape(len(counts.states), -1),
        horizon=math.inf if horizon is None else horizon,
        gamma=gamma,
        labels=counts.labels,
    )
    assumed = [
        "the state is all that matters, and all that the logger saw",
        "the world does not change",
        "no rows were filtered out",
        f"no step pays less than {declared.lowest:g} or more than {declared.highest:g}",
        FIXED_BY[rewards],
        *["episodes never end"] * (not counts.can_end),
        *["there are no states but those declared"] * (states is not None),
        *["no outcome can happen but those declared"] * (possible is not None),
    ]
    return mdp, LogIntervals(mdp, found, confidence, assumed)


def _reward_range(sheet: Sheet, paid: np.ndarray, given: Any) -> tuple[float, float]:
    if given is None:
        warnings.warn(
            f"With no reward_range, the bound holds only if no step can pay less than "
            f"{paid.min():g}, the lowest in the log.",
            stacklevel=3,
        )
        return float(paid.min()), float(paid.max())
    if np.shape(given) != (2,) or not all(end in FINITE for end in given) or given[0] > given[1]:
        raise ValueError(f"reward_range must be two numbers, low then high, got {given!r}")
    outside = (paid < given[0]) | (paid > given[1])
    sheet.refuse(outside, f"lies outside reward_range {tuple(given)}", "reward")
    return float(given[0]), float(given[1])
