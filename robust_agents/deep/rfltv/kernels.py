"""One whole update, and the values that the agent acts on."""

import math
from typing import NamedTuple

import numpy as np

from robust_agents.deep.engine.adam import GRADIENT, WEIGHTS, descend, polyak
from robust_agents.deep.engine.mlp import backward, forward, outputs
from robust_agents.deep.rfltv.backups import SLACK_DUAL_BOUND
from robust_gym.core.jit import kernel

ACTION, MIXTURE, FAIL_STATE, SLACK = range(4)
DONE, DUAL_NOT_FINITE, CRITIC_NOT_FINITE = range(3)
# The slack backup can drive its sigmoid so far that the gradients are denormal, which makes an
# update ten times slower. Beside Adam's epsilon, a slope this small moves no weight.
NEGLIGIBLE_SLOPE = 1e-14


class Networks(NamedTuple):
    critics: np.ndarray  # (4, size): see `adam`
    critic_steps: np.ndarray
    dual: np.ndarray
    dual_steps: np.ndarray
    target: np.ndarray  # laid out like the critics' weights
    twins: np.ndarray  # (2, layers, 5): see `mlp`
    dual_layers: np.ndarray


class UpdateInputs(NamedTuple):
    """The inputs of an update, for K candidates, A actions and B transitions."""

    x: np.ndarray  # (features, B), padded with zeros like every array that meets a matrix
    next_x: np.ndarray
    action: np.ndarray  # (B,)
    reward: np.ndarray
    done: np.ndarray
    prior: np.ndarray  # (K, A, B), added to both critics
    next_prior: np.ndarray


class Work(NamedTuple):
    units: np.ndarray  # (K, units, B), the critics' activations
    spare: np.ndarray  # (units, B), for the target and dual networks
    errors: np.ndarray
    rows: np.ndarray  # (6, K, B): the two critics' Q(s, a), Q, max Q', min Q' and the target


Q1, Q2, Q, NEXT_BEST, NEXT_WORST, TARGET = range(6)


@kernel()
def read_actions(sampled: np.ndarray, n_actions: int, out: np.ndarray) -> bool:
    """Copy a sample's actions as indices. False if one is out of range."""
    for b in range(len(out)):
        if not 0 <= sampled[0, b] < n_actions:
            return False
        out[b] = sampled[0, b]
    return True


@kernel(views=True, inline="always")
def _combine(kind: int, first: np.float32, second: np.float32) -> np.float32:
    return np.minimum(first, second) if kind == SLACK else (first + second) * np.float32(0.5)


@kernel(views=True)
def values(
    weights: np.ndarray, twins: np.ndarray, kind: int, k: int, x: np.ndarray, units: np.ndarray
) -> np.ndarray:
    """Run candidate `k`'s twins, and return their combined values, `(A, B)`, inside `units`."""
    forward(weights, twins[0], k, x, units)
    forward(weights, twins[1], k, x, units)
    first, second = outputs(units, twins[0, -1]), outputs(units, twins[1, -1])
    for a in range(len(first)):
        for b in range(first.shape[1]):
            first[a, b] = _combine(kind, first[a, b], second[a, b])
    return first


@kernel(views=True)
def greedy(
    weights: np.ndarray,
    twins: np.ndarray,
    kind: int,
    x: np.ndarray,
    units: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write the best action for each column of `x`."""
    q = values(weights, twins, kind, 0, x, units)
    for b in range(len(out)):
        out[b] = 0
        for a in range(len(q)):
            out[b] = a if q[a, b] > q[out[b], b] else out[b]


@kernel(views=True, inline="always")
def _backup(
    kind: int,
    given: float,
    radius: float,
    gamma: float,
    output: float,
    row: np.ndarray,
    reward: float,
    done: float,
) -> tuple[float, float, float, float]:
    """`g`, the dual loss, its derivative in the dual network's `output`, and the target.

    `given` is the backup's `fail_value` or `slack`. `backups.py` explains the formulas.
    """
    discount = gamma * (1.0 - done)
    z = reward + discount * row[NEXT_BEST]
    if kind == SLACK:
        share = 1 / (1 + math.exp(-output))
        g = SLACK_DUAL_BOUND * share
        term = np.maximum(g - row[NEXT_BEST], 0.0) - (1 - radius) * g
        excess = np.maximum(abs(term) - given, 0.0)
        slope = 2 * excess * np.sign(term) * ((g > row[NEXT_BEST]) - (1 - radius)) * g * (1 - share)
        return g, excess * excess, slope, z + discount * term
    g = float(row[Q] + output)
    if kind == FAIL_STATE:
        floor = min(z, reward + gamma * given)
    else:
        floor = reward + discount * row[NEXT_WORST]
    if kind == MIXTURE or radius == 0:
        target = z - radius * (z - floor)
    else:
        target = np.minimum(g, z) - radius * (g - floor)
    return g, np.maximum(g - z, 0.0) - (1 - radius) * g, (g > z) - (1 - radius), target


@kernel(views=True)
def _evaluate_critics(
    nets: Networks, batch: UpdateInputs, work: Work, kind: int, ceiling: float, k: int
) -> None:
    rows = work.rows[:, k]
    next_q = values(nets.target, nets.twins, kind, k, batch.next_x, work.spare)
    for b in range(len(batch.action)):
        best = worst = next_q[0, b] + batch.next_prior[k, 0, b]
        for a in range(1, len(next_q)):
            value = next_q[a, b] + batch.next_prior[k, a, b]
            best, worst = np.maximum(best, value), np.minimum(worst, value)
        rows[NEXT_BEST, b] = np.minimum(best, ceiling)
        rows[NEXT_WORST, b] = np.minimum(worst, ceiling)
    for twin in range(2):
        forward(nets.critics[WEIGHTS], nets.twins[twin], k, batch.x, work.units[k])
        q = outputs(work.units[k], nets.twins[twin, -1])
        for b, a in enumerate(batch.action):
            rows[twin, b] = q[a, b] + batch.prior[k, a, b]
    for b in range(len(batch.action)):
        rows[Q, b] = _combine(kind, rows[Q1, b], rows[Q2, b])


@kernel(views=True)
def _evaluate_dual(
    nets: Networks,
    batch: UpdateInputs,
    work: Work,
    kind: int,
    given: float,
    radius: float,
    gamma: float,
    k: int,
) -> tuple[float, float]:
    """Write candidate `k`'s targets and dual errors. Return its share of the mean loss and `g`."""
    forward(nets.dual[WEIGHTS], nets.dual_layers, k, batch.x, work.spare)
    output = outputs(work.spare, nets.dual_layers[-1])
    error = outputs(work.errors, nets.dual_layers[-1])
    error[:] = 0
    weight, total_loss, total_g = 1 / work.rows[0].size, 0.0, 0.0
    for b, a in enumerate(batch.action):
        g, loss, slope, work.rows[TARGET, k, b] = _backup(
            kind,
            given,
            radius,
            gamma,
            output[a, b],
            work.rows[:, k, b],
            batch.reward[b],
            batch.done[b],
        )
        error[a, b] = 0.0 if abs(slope) < NEGLIGIBLE_SLOPE else slope * weight
        total_loss, total_g = total_loss + loss, total_g + g
    return total_loss * weight, total_g * weight


@kernel(views=True)
def _critic_gradient(nets: Networks, batch: UpdateInputs, work: Work, k: int) -> float:
    """Fill candidate `k`'s part of the critics' gradient. Return its share of the mean loss."""
    weight, loss = 1 / work.rows[0].size, 0.0
    for twin in range(2):
        net = nets.twins[twin]
        error = outputs(work.errors, net[-1])
        error[:] = 0
        for b, a in enumerate(batch.action):
            miss = work.rows[twin, k, b] - work.rows[TARGET, k, b]
            error[a, b], loss = 2 * miss * weight, loss + miss * miss
        backward(
            nets.critics[WEIGHTS],
            nets.critics[GRADIENT],
            net,
            k,
            batch.x,
            work.units[k],
            work.errors,
        )
    return loss * weight


@kernel(views=True)
def update(
    nets: Networks,
    batch: UpdateInputs,
    work: Work,
    kind: int,
    given: float,
    settings: tuple[float, float, float, float, float],
    critic_options: tuple[float, float, float, float],
    dual_options: tuple[float, float, float, float],
) -> tuple[int, tuple[float, ...]]:
    """Returns how it ended, and the fields of `update.Stats`."""
    radius, gamma, max_norm, tau, ceiling = settings
    candidates = len(work.units)
    loss = dual_loss = mean_g = 0.0
    for k in range(candidates):
        _evaluate_critics(nets, batch, work, kind, ceiling, k)
        share, g = _evaluate_dual(nets, batch, work, kind, given, radius, gamma, k)
        backward(
            nets.dual[WEIGHTS],
            nets.dual[GRADIENT],
            nets.dual_layers,
            k,
            batch.x,
            work.spare,
            work.errors,
        )
        dual_loss, mean_g = dual_loss + share, mean_g + (0.0 if kind == SLACK else g)

    status = DUAL_NOT_FINITE
    if descend(nets.dual, nets.dual_steps, dual_options, dual_loss, max_norm):
        for k in range(candidates):
            if kind == SLACK:  # its target uses the updated dual
                mean_g += _evaluate_dual(nets, batch, work, kind, given, radius, gamma, k)[1]
            loss += _critic_gradient(nets, batch, work, k)
        moved = descend(nets.critics, nets.critic_steps, critic_options, loss, max_norm)
        status = DONE if moved else CRITIC_NOT_FINITE
    if status == DONE and tau:
        polyak(nets.critics[WEIGHTS], nets.target, tau)

    mean_q, lowest_q, lowest_reward = 0.0, math.inf, math.inf
    for q in work.rows[Q].flat:
        mean_q, lowest_q = mean_q + q / work.rows[Q].size, min(lowest_q, q)
    for reward in batch.reward:
        lowest_reward = min(lowest_reward, reward)
    return status, (loss, dual_loss, mean_q, mean_g, lowest_q, lowest_reward)
