"""A plan with a guarantee, from a table of what happened."""

import math
import textwrap
from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from robust_gym.core.checks import COUNT, FINITE, Range, check_choice
from robust_gym.core.tables import Renames, TableSource
from robust_gym.tabular.labels import listed, pick
from robust_gym.tabular.logs.confidence import (
    Declared,
    LoggedModels,
    Starts,
    estimate,
    estimate_starts,
)
from robust_gym.tabular.logs.counts import ROUNDING, Counts, Possible, count
from robust_gym.tabular.logs.episodes import AUTORESETS
from robust_gym.tabular.model.mdp import TabularMDP, checked_horizon
from robust_gym.tabular.model.outcomes import check_size, joined
from robust_gym.tabular.planner.bellman import Bellman, plain_optimum, visits
from robust_gym.tabular.planner.within_intervals import LinedUp
from robust_gym.tabular.sheets import read_sheet
from robust_gym.uncertainty.intervals import Intervals

CONFIDENCE = Range(0, 1, open_low=True, open_high=True)
FIXED_BY = {
    "pair": "a state and an action fix the reward",
    "outcome": "a state, an action and their outcome fix the reward",
    "noisy": "rewards are random",
}
NEEDED = ["state", "action", "reward", "next_state"]
OPTIONAL = ["terminated", "truncated", "done", "episode", "env"]
MOST_PRINTED = 5  # pairs


class LogIntervals(LinedUp):
    """The intervals that `from_log` returns. Print them for the guarantee and its assumptions.

    Attributes:
        lower (ndarray): The least that each probability can be, shaped like the MDP's `P`.
        upper (ndarray): The most that each can be.
    """

    def __init__(
        self,
        mdp: TabularMDP,
        found: LoggedModels,
        starts: Starts,
        confidence: float,
        assumed: list[str],
    ) -> None:
        self._mdp, self._limits, self._tries = mdp, found.limits, found.tries
        self._confidence, self._assumed = confidence, assumed
        self._starts = Intervals(starts.lower, starts.upper)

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
        sure = Bellman(self._mdp, self).run()[0] if self._sure is None else self._sure
        return sure, *plain_optimum(self._mdp)

    def wanted(self) -> pd.DataFrame:
        """`state, action, tries, gap`: the pairs where more data would help most, in that order.

        The gaps of all the pairs that the plain plan takes add up to its lead over the guarantee,
        apart from what doubt about the start costs.
        """
        mdp, (sure, _, policy) = self._mdp, self._solved
        q = Bellman(mdp, None).action_values(sure)
        leads = np.take_along_axis(q, policy[..., None], axis=-1)[..., 0] - sure[:-1]
        pair = np.arange(mdp.n_states) * mdp.n_actions + policy
        gaps = np.bincount(pair.ravel(), (visits(mdp, policy) * leads).ravel(), mdp.allowed.size)
        order = np.argsort(-gaps, kind="stable")
        order = order[gaps[order] > ROUNDING * gaps.max()]
        state, action = np.divmod(order, mdp.n_actions)
        columns = {"state": pick(mdp.states, state), "action": pick(mdp.actions, action)}
        return pd.DataFrame(columns | {"tries": self._tries[order].astype(int), "gap": gaps[order]})

    def __repr__(self) -> str:
        v, plain_v, _ = self._solved
        sure, plain = self._starts.worst_case(v[0])[0], self._mdp.initial @ plain_v[0]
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
    log: TableSource,
    gamma: float = 1.0,
    horizon: float | None = None,
    *,
    reward_range: Sequence[float] | None = None,
    confidence: float = 0.95,
    states: Iterable[Hashable] | None = None,
    start: Any = None,
    possible: Possible | None = None,
    rewards: str | None = None,
    columns: Renames | None = None,
    autoreset: str | None = None,
    max_episode_steps: float | None = None,
) -> tuple[TabularMDP, LogIntervals]:
    """Count a log into an MDP, and intervals that hold the true one with this confidence.

    `solve(mdp, intervals)` is then a plan that earns at least its `value` in the logged world.
    Print the plan or the intervals to see what that assumes. The limit is 20 million rows, or 1 GB.

    Args:
        log: A CSV or a DataFrame of `state`, `action`, `reward` and `next_state`, and perhaps
            `terminated`, `truncated`, `done`, `episode` and `env`. Labels are numbers or text.
        gamma: The discount.
        horizon: Infinite by default, which needs `gamma < 1`.
        reward_range: The lowest and highest that any step can pay. It is needed, unless what else
            you declare leaves no reward unseen.
        confidence: The chance that the guarantee holds.
        states: All of them. Otherwise a step may lead to one that the log never shows.
        start: A state, or a dict of chances by state. By default, episodes start as the log's
            did, allowing for sampling error.
        possible: The next states of each pair: a function of the state and the action, a dict by
            both, or a table of `state`, `action` and `next_state`. By default, every state.
        rewards: What fixes a reward: the `"pair"`, its `"outcome"` too, or nothing (`"noisy"`).
            By default the log must agree with `"outcome"`, and rare exceptions are allowed for.
        columns: Your names for the columns, such as `{"state": "wear"}`, or None for one
            that the log lacks.
        autoreset: How the env reset itself: `"next_step"` as Gymnasium's vector envs do,
            `"same_step"` as SB3's do, or `"disabled"`. A log that needs it is refused without it.
        max_episode_steps: The time limit, or `math.inf`, for a vector env's log that marks none.
    """
    if rewards is not None:
        check_choice("rewards", rewards, FIXED_BY)
    if autoreset is not None:
        check_choice("autoreset", autoreset, AUTORESETS)
    if max_episode_steps not in (None, math.inf):
        COUNT.check("max_episode_steps", max_episode_steps)
    confidence = CONFIDENCE.check("confidence", confidence)
    horizon = checked_horizon(horizon, gamma)
    states = None if states is None else listed(states, "states")
    sheet = read_sheet(log, "The log", NEEDED, OPTIONAL, columns)
    counts = count(sheet, states, possible, rewards or "outcome", autoreset, max_episode_steps)
    risk = 1 - confidence
    starts = estimate_starts(counts, start, risk)
    declared = Declared(rewards, *_reward_range(counts, rewards, reward_range), risk - starts.risk)
    found = estimate(counts, declared)
    mdp = TabularMDP(
        steps=[joined(found.plain)],
        initial=starts.plain,
        allowed=(found.plain.sizes > 0).reshape(len(counts.states), -1),
        horizon=horizon,
        gamma=gamma,
        labels=counts.labels,
    )
    resets = len(sheet) - len(counts.episodes.sheet)
    ends = f"{declared.lowest:g} or more than {declared.highest:g}"
    holds = {
        "the state is all that matters, and all that the logger saw": True,
        "the world does not change": True,
        "no rows were filtered out": True,
        starts.assumed: True,
        f"no step pays less than {ends}": reward_range is not None,
        FIXED_BY[rewards or "outcome"]: rewards is not None,
        f"{resets:,} rows, which were left out, record resets": resets > 0,
        "no row records a reset": resets == 0,
        "episodes never end": not sheet.can_end,
        "there are no states but those declared": states is not None,
        "no outcome can happen but those declared": possible is not None,
    }
    assumed = [assumption for assumption in holds if holds[assumption]]
    return mdp, LogIntervals(mdp, found, starts, confidence, assumed)


def _shows_every_reward(counts: Counts, rewards: str | None) -> bool:
    if np.any(counts.labels.idle):
        return False
    if rewards == "outcome" and counts.possible is not None:
        per_pair = 2 * len(counts.states)
        tried = np.isin(counts.possible // per_pair, counts.keys // per_pair)
        return bool(np.isin(counts.possible[tried], counts.keys).all())
    return rewards == "pair"


def _reward_range(counts: Counts, rewards: str | None, given: Any) -> tuple[float, float]:
    sheet, paid = counts.episodes.sheet, counts.episodes.rows.reward
    if given is None:
        if not _shows_every_reward(counts, rewards):
            raise ValueError(
                "Give reward_range (--reward-range): the least and the most that any step can pay. "
                f"The log shows {paid.min():g} to {paid.max():g}, but a rare loss that it never "
                "shows would make a guarantee false."
            )
        return float(paid.min()), float(paid.max())
    if np.shape(given) != (2,) or not all(end in FINITE for end in given) or given[0] > given[1]:
        raise ValueError(f"reward_range must be two numbers, low then high, got {given!r}")
    outside = (paid < given[0]) | (paid > given[1])
    sheet.refuse(outside, f"lies outside reward_range {tuple(given)}", "reward")
    return float(given[0]), float(given[1])
