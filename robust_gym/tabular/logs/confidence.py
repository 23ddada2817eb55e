"""From counts to limits that hold together, however the counts came about."""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from robust_gym.tabular.labels import OTHER, initial_of
from robust_gym.tabular.logs.counts import Counts
from robust_gym.tabular.model.outcomes import Outcomes
from robust_gym.tabular.planner.within_intervals import Limits

HALVINGS = 50
FOR_THE_START = 0.1  # of the risk, if the start distribution has to be estimated


def interval(k: np.ndarray, n: np.ndarray, risk: float) -> tuple[np.ndarray, np.ndarray]:
    """`{p : (n + 1) Binomial(k; n, p) >= risk}`, which holds at every `n` at once.

    It holds for the mean of any numbers in [0, 1] too, with their sum as `k`.
    """
    cases, which = np.unique(k + 1j * n, return_inverse=True)
    k, n = cases.real, cases.imag
    bar = np.log(risk) + special.betaln(k + 1, n - k + 1)
    ends = []
    for end in 0.0, 1.0:
        inside, outside = k / n, np.full(len(k), end)
        for _ in range(HALVINGS):
            middle = (inside + outside) / 2
            holds = special.xlogy(k, middle) + special.xlog1py(n - k, -middle) >= bar
            inside = np.where(holds, middle, inside)
            outside = np.where(holds, outside, middle)
        ends.append(outside[which])
    return ends[0], ends[1]


class Declared(NamedTuple):
    rewards: str | None  # what fixes one, if that is known
    lowest: float
    highest: float
    risk: float  # that any limit is wrong


class LoggedModels(NamedTuple):
    """`plain` takes the counts at their word. `limits` has pessimistic rewards."""

    plain: Outcomes
    limits: Limits
    tries: np.ndarray  # of each pair


def estimate(counts: Counts, declared: Declared) -> LoggedModels:
    n_states, n_actions = len(counts.states), len(counts.labels.actions)
    can_end = counts.episodes.sheet.can_end
    per_pair, pairs = 2 * n_states, n_states * n_actions
    tries = np.bincount(counts.keys // per_pair, counts.seen, pairs)
    (tried,) = np.nonzero(tries)
    (other,) = counts.states.find([OTHER])
    # The other state pays the least, so where there is one, it stands for unseen rewards as well.
    doubts_rewards = declared.rewards is None and other < 0
    risk = declared.risk / (2 if declared.rewards == "noisy" or doubts_rewards else 1)
    outcomes = pairs * n_states * (1 + can_end)
    each = risk / (outcomes if counts.possible is None else len(counts.possible))

    # Listed: what was seen, what was declared, the other state, and the loop of each idle state.
    idle = np.flatnonzero(counts.labels.idle)  # type: ignore[arg-type]
    stops = can_end and declared.lowest > 0
    loops = idle * n_actions * per_pair + 2 * idle + stops
    unseen = tried * per_pair + 2 * other if other >= 0 else tried[:0]
    if counts.possible is not None:
        unseen = counts.possible[tries[counts.possible // per_pair] > 0]
    keys = np.unique(np.r_[counts.keys, unseen, loops])
    pair, next_state = keys // per_pair, keys % per_pair // 2
    were_seen, are_loops = np.searchsorted(keys, counts.keys), np.searchsorted(keys, loops)

    k, n = np.zeros(len(keys)), np.maximum(tries[pair], 1)
    k[were_seen] = counts.seen
    k[are_loops] = 1
    # Which states stay unseen is not fixed in advance. But their chance only falls, and each time
    # that it came up, the pair had a new outcome.
    novelties = np.bincount(counts.keys // per_pair, minlength=pairs)[pair]
    lower, upper = interval(k, n, each)
    upper[next_state == other] = interval(novelties, n, each)[1][next_state == other]
    lower[are_loops] = upper[are_loops] = 1

    unseen_reward = _unseen_rewards(counts, declared, tries, risk)
    plain_reward = unseen_reward[pair]
    plain_reward[were_seen] = counts.rewards
    plain_reward[are_loops] = 0.0 if stops else declared.lowest
    reward = np.where(
        (declared.rewards == "noisy") & (tries[pair] > 0), unseen_reward[pair], plain_reward
    )
    if doubts_rewards:  # each time but the first, an outcome had the chance to pay something else
        repeats = counts.seen - 1
        differs = np.where(repeats, interval(0 * repeats, np.maximum(repeats, 1), each)[1], 1)
        reward[were_seen] -= differs * (counts.rewards - declared.lowest)

    start = np.searchsorted(pair, np.arange(pairs + 1))
    listed = Outcomes(start, k / n, next_state.astype(np.int32), reward, keys % 2 == 1)
    unlisted_upper, unlisted_keys = np.zeros(pairs), np.empty(0, np.int64)
    if counts.possible is None:
        unlisted_upper[tried] = interval(np.zeros(len(tried)), tries[tried], each)[1]
        unlisted_keys = np.arange(0, 2 * (n_states - (other >= 0)), 1 if can_end else 2)
    limits = Limits(listed, lower, upper, unlisted_upper, unseen_reward, unlisted_keys)
    return LoggedModels(listed._replace(reward=plain_reward), limits, tries)


def _unseen_rewards(
    counts: Counts, declared: Declared, tries: np.ndarray, risk: float
) -> np.ndarray:
    """For each pair, what an outcome that it has not shown is sure to pay, on average."""
    lowest, span = declared.lowest, declared.highest - declared.lowest
    if declared.rewards in ("outcome", None) or not span:
        return np.full(len(tries), lowest)
    pair, n = counts.keys // (2 * len(counts.states)), np.maximum(tries, 1)
    sums = np.bincount(pair, counts.seen * counts.rewards, len(tries))
    if declared.rewards == "pair":
        return sums / n
    shares = np.clip((sums - lowest * tries) / span, 0, n)
    return lowest + span * interval(shares, n, risk / len(tries))[0]


class Starts(NamedTuple):
    """The chance of starting in each state, `(S,)`, and its limits."""

    plain: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    assumed: str
    risk: float = 0.0  # that the limits are wrong


def estimate_starts(counts: Counts, start: Any, risk: float) -> Starts:
    """As the user declared in `start`, or else as the log shows."""
    states, firsts = counts.states, counts.episodes.firsts
    if start is not None:
        chances = initial_of(start, states)
        return Starts(chances, chances, chances, "episodes start as declared")
    are_known = counts.episodes.firsts_are_known
    seen = np.bincount(firsts, minlength=len(states)).astype(float)
    plain = seen / len(firsts)
    if len(firsts) == 1 or (not are_known and plain.max() == 1):
        return Starts(plain, plain, plain, f"the start is state {states.labels[firsts[0]]!r}")
    if not are_known:
        assumed = (
            f"the start is one of the {np.count_nonzero(seen):,} states in which a run of rows "
            "begins (the worst counts, unless you declare start)"
        )
        return Starts(plain, np.zeros(len(states)), (seen > 0).astype(float), assumed)
    episodes, each = np.full(len(states), len(firsts)), FOR_THE_START * risk / len(states)
    lower, upper = interval(seen, episodes, each)
    if (other := states.find([OTHER])[0]) >= 0:  # as likely as a start that was new
        upper[other] = interval(np.array([np.count_nonzero(seen)]), episodes[:1], each)[1][0]
    assumed = f"episodes start at random as the log's {len(firsts):,} did"
    return Starts(plain, lower, upper, assumed, FOR_THE_START * risk)
