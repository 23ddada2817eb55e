"""The adversary, which moves the odds of the worlds toward those in which the policy does worst.

A world is a point of the unit cube: each parameter's quantile within its range.
"""

from collections.abc import Callable, Sequence
from numbers import Real
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.spatial.distance import cdist

from robust_gym import Uncertainty
from robust_gym.parameters.spans import Span

RECENT, FIRST, FEWEST = 400, 200, 20  # episodes: that count now, of the untrained policy, to fit on
CANDIDATES, GROUPS = 256, 16  # of each kind, and the ranks that they are sorted into
AT_AN_END = 0.4  # the chance for each parameter of a candidate on the cube's faces
FACES_SHARE = 0.02  # of the even odds, so that a ball with nominal support can reach the faces
HOPELESS = 0.03  # of the usual gain over the untrained policy
NEIGHBOURS = 8
JOINT_WIDTH, OWN_WIDTH, NOISE = 0.2, 0.15, 0.5  # of the regression; the last is a variance
_KNOTS = np.linspace(0, 1, 8)


class Estimate(NamedTuple):
    mean: np.ndarray
    deviation: np.ndarray


def fit_returns(worlds: np.ndarray, returns: np.ndarray) -> Callable[[np.ndarray], Estimate]:
    """Gaussian process regression of the return on the world. `worlds` is `(episodes, d)`."""
    centre, scale = returns.mean(), returns.std() or 1.0
    factor = linalg.cholesky(_kernel(worlds, worlds) + NOISE * np.eye(len(worlds)), lower=True)
    whitened = linalg.solve_triangular(factor, (returns - centre) / scale, lower=True)

    def estimate(others: np.ndarray) -> Estimate:
        shared = linalg.solve_triangular(factor, _kernel(worlds, others), lower=True)
        variance = (2 - np.square(shared).sum(axis=0)).clip(min=0)
        return Estimate(centre + scale * (whitened @ shared), scale * np.sqrt(variance))

    return estimate


def _kernel(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """What the parameters do together, plus what each does alone. Each part has a variance of 1.

    The ends of each range are stretched, because that is where narrow holes lie.
    """
    first, second = (np.arcsin(np.sqrt(worlds)) * 2 / np.pi for worlds in (first, second))
    together = np.exp(-cdist(first, second, "sqeuclidean") / (JOINT_WIDTH**2 * first.shape[1]))
    return together + _bumps(first) @ _bumps(second).T


def _bumps(worlds: np.ndarray) -> np.ndarray:
    bumps = np.exp(-np.square((worlds[..., None] - _KNOTS) / OWN_WIDTH)).reshape(len(worlds), -1)
    return bumps / np.linalg.norm(bumps, axis=1, keepdims=True)


def _nearby(episodes: np.ndarray, worlds: np.ndarray) -> Estimate:
    """The mean return of each world's nearest episodes. A regression would blur a cliff."""
    nearest = cdist(worlds, episodes[:, :-1]).argpartition(NEIGHBOURS, axis=1)[:, :NEIGHBOURS]
    returns = episodes[nearest, -1]
    return Estimate(returns.mean(axis=1), returns.std(axis=1) / np.sqrt(NEIGHBOURS))


def worst_odds(odds: np.ndarray, scores: np.ndarray, ball: Uncertainty) -> np.ndarray:
    """The odds within the ball around `odds` under which the mean score is lowest.

    It moves probability between ranks, and not between single worlds, whose scores are noisy.
    """
    groups = np.array_split(np.argsort(scores), min(GROUPS, len(scores)))
    before = np.array([odds[group].sum() for group in groups])
    means = np.array([scores[group].mean() for group in groups])
    after = ball.worst_case(before / before.sum(), means)[1] * before.sum()
    moved = odds.copy()
    for group, old, new in zip(groups, before, after, strict=True):
        moved[group] = odds[group] * min(new / old, 1) + max(new - old, 0) / len(group)
    return moved


def calmed(
    world: np.ndarray, spans: Sequence[Span], chance: float, rng: np.random.Generator
) -> np.ndarray:
    """`world`, with each parameter left shifted by this chance, and otherwise back at nominal."""
    calm = world.copy()
    for index in np.flatnonzero(rng.random(len(world)) >= chance).tolist():
        span = spans[index]
        if isinstance(span.nominal, Real):
            calm[index] = span.share_below(span.nominal)
    return calm


class Adversary:
    """Draws worlds, and learns from the episodes that were played in them.

    Attributes:
        recent: A row for each of the last episodes: its world, and then its return.
        first: The same for the first episodes, before the policy had learned anything.
    """

    def __init__(self, size: int) -> None:
        self.recent = self.first = np.zeros((0, size + 1))
        self._candidates: np.ndarray | None = None
        self._odds = np.zeros(0)

    def note(self, world: np.ndarray, episode_return: float, is_untrained: bool) -> None:
        """An episode that diverged has a return of NaN, and counts as the worst that is known."""
        if np.isnan(episode_return):
            episode_return = min([*self.recent[:, -1], *self.first[:, -1]], default=0.0)
        row = np.append(world, episode_return)[None]
        self.recent = np.concatenate([self.recent[1 - RECENT :], row])
        if len(self.first) < (FIRST if is_untrained else FEWEST):
            self.first = np.concatenate([self.first, row])

    def estimate(self, worlds: np.ndarray) -> Estimate:
        return fit_returns(self.recent[:, :-1], self.recent[:, -1])(worlds)

    def aim(self, ball: Uncertainty | None, rng: np.random.Generator) -> None:
        """Choose the odds of the next draws. With no ball they are even."""
        size = self.recent.shape[1] - 1
        if ball is None or size == 0 or len(self.recent) < FEWEST:
            self._candidates = None
            return
        even, inner = rng.random((2, CANDIDATES, size))
        on_faces = np.where(rng.random(inner.shape) < AT_AN_END, inner.round(), inner)
        self._candidates = np.concatenate([even, on_faces])
        self._odds = np.repeat([1 - FACES_SHARE, FACES_SHARE], CANDIDATES) / CANDIDATES
        mean, deviation = self.estimate(self._candidates)
        is_open = self._is_learnable(self._candidates)
        scores = mean - deviation  # so that it also tries worlds that it knows little of
        self._odds[is_open] = worst_odds(self._odds[is_open], scores[is_open], ball)

    def _is_learnable(self, worlds: np.ndarray) -> np.ndarray:
        """A world where training has surely gained next to nothing keeps its even odds."""
        now, untrained = _nearby(self.recent, worlds), _nearby(self.first, worlds)
        gains = now.mean - untrained.mean
        largest = gains + 2 * np.hypot(now.deviation, untrained.deviation)
        usual = np.quantile(gains, 0.75)
        return largest >= HOPELESS * usual if usual > 0 else np.ones(len(worlds), bool)

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        if self._candidates is None:
            return rng.random(self.recent.shape[1] - 1)
        return self._candidates[rng.choice(len(self._odds), p=self._odds)]
