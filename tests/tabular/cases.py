"""The ORBIT paper's six settings on its two problems, with their exact optimal values."""

import numpy as np

from robust_gym import Uncertainty

CHAIN, LAKE, CLIFF, RARE = (
    f"Robust{name}-v0" for name in ("Chain", "FrozenLake", "CliffWalking", "RareState")
)
SIX = [(divergence, kind) for kind in ("radius", "penalty") for divergence in ("tv", "kl", "chi2")]


def _settings(levels):
    return [
        {"divergence": name, kind: level, "support": "full" if name == "tv" else "nominal"}
        for (name, kind), level in zip(SIX, levels, strict=True)
    ]


SETTINGS = {
    CHAIN: _settings([0.5, 0.5, 1, 0.1, 0.1, 0.1]),
    LAKE: _settings([0.15, 0.15, 0.5, 0.1, 0.1, 0.05]),
}
OPTIMA = {
    CHAIN: [0.28, 0.307101, 0.321560, 0.29, 0.376713, 0.424103],
    LAKE: [0.017709, 0.438647, 0.428628, 0.090571, 0.236092, 0.523357],
}
BALLS = [Uncertainty(**settings) for settings in SETTINGS[LAKE]] + [Uncertainty(radius=0.2)]


def random_arrays(seed, states=5, actions=3, horizon=4):
    """Step-dependent `P` and outcome rewards, with gaps, in which every state is reachable."""
    rng, shape = np.random.default_rng(seed), (horizon, states, actions, states)
    P = rng.random(shape) * (rng.random(shape) < 0.5) + 0.1 * np.roll(np.eye(states), 1, 1)[:, None]
    return P / P.sum(axis=-1, keepdims=True), rng.normal(size=shape)


def line(n):
    """The distances between `n` states in a row."""
    return abs(np.arange(n)[:, None] - np.arange(n))


class Wrapped(Uncertainty):
    """A subclass that changes nothing, and takes many rows at once."""

    takes_batches = True

    def worst_case(self, p, v):
        return super().worst_case(p, v)


class Cvar(Uncertainty):
    """The mean of the worst `1 - radius` of the outcomes, written for one row."""

    def worst_case(self, p, v):
        order = np.argsort(v)
        q = np.empty(len(p))
        q[order] = np.diff(np.minimum(p[order].cumsum() / (1 - self.radius), 1), prepend=0)
        return q @ v, q
