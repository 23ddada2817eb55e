"""`update.py` as one numba call, for F features, A action dimensions and B transitions."""

import math
from typing import NamedTuple

import numpy as np
from stable_baselines3.sac.policies import LOG_STD_MAX, LOG_STD_MIN

from robust_agents.deep.engine.adam import GRADIENT, WEIGHTS, descend, polyak
from robust_agents.deep.engine.mlp import backward, forward, input_gradient, outputs
from robust_gym.core.jit import kernel

DONE, ENTROPY_NOT_FINITE, CRITIC_NOT_FINITE, ACTOR_NOT_FINITE = range(4)
LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2
EPSILON = 1e-6  # SB3's, inside the log of the squashing's slope
ACTOR, CRITIC, TARGET = range(3)  # whose scaling

Coefficients = tuple[float, float, float, float]
Scaling = tuple[np.ndarray, np.ndarray, float]  # the mean, the factor and the limit


class Networks(NamedTuple):
    actor: np.ndarray  # (4, size): see `adam`
    actor_steps: np.ndarray
    actor_layers: np.ndarray  # see `mlp`; the last gives A means, then A log deviations
    critics: np.ndarray
    critic_steps: np.ndarray
    critic_layers: np.ndarray  # (critics, layers, 5)
    target: np.ndarray  # laid out like the critics' weights
    temperature: np.ndarray  # its first weight is the log of the entropy coefficient
    temperature_steps: np.ndarray  # empty if that is not learned


class Work(NamedTuple):
    """What meets a matrix is padded along the batch, and the errors there stay 0."""

    noise: np.ndarray  # (2, B, A): for the actions, and the next ones
    discounts: np.ndarray  # (B,)
    x: np.ndarray  # (F, B), the actor's input
    xa: np.ndarray  # (F + A, B), the critics'
    actions: np.ndarray  # (A, B), drawn from the actor
    slopes: np.ndarray  # (2, A, B): one critic's by the actions, and their sum
    actor_units: np.ndarray
    actor_errors: np.ndarray
    units: np.ndarray  # the critics'
    errors: np.ndarray
    log_prob: np.ndarray  # (B,)
    target: np.ndarray


@kernel()
def _scale(x: np.ndarray, scaling: Scaling, out: np.ndarray) -> None:
    mean, factor, limit = scaling[0], scaling[1], np.float32(scaling[2])
    for row in range(len(x)):
        for b in range(x.shape[1]):
            value = (x[row, b] - mean[row]) * factor[row]
            clipped = min(max(value, -limit), limit)
            out[row, b] = clipped + (value - value)  # NaN, unless the value is finite


@kernel()
def _copy(source: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(source)):
        for b in range(source.shape[1]):
            out[row, b] = source[row, b]


@kernel()
def _squash(head: np.ndarray, noise: np.ndarray, actions: np.ndarray, log_prob: np.ndarray) -> None:
    """Draw actions from the actor's last layer."""
    size = len(actions)
    for b in range(len(noise)):
        total, slopes = 0.0, 1.0
        for i in range(size):
            log_std = min(max(head[size + i, b], np.float32(LOG_STD_MIN)), np.float32(LOG_STD_MAX))
            gaussian = head[i, b] + np.exp(log_std) * noise[b, i]
            actions[i, b] = 1 - 2 / (math.exp(2.0 * gaussian) + 1)  # tanh, which is slower
            total -= noise[b, i] ** 2 / 2 + log_std + LOG_ROOT_TWO_PI
            slopes *= np.float32(1) - actions[i, b] * actions[i, b] + EPSILON
            if slopes < 1e-200:
                total -= math.log(slopes)
                slopes = 1.0
        log_prob[b] = total - math.log(slopes)


@kernel(views=True)
def _draw(nets: Networks, x: np.ndarray, scaling: Scaling, noise: np.ndarray, work: Work) -> None:
    _scale(x, scaling, work.x)
    forward(nets.actor[WEIGHTS], nets.actor_layers, 0, work.x, work.actor_units)
    _squash(outputs(work.actor_units, nets.actor_layers[-1]), noise, work.actions, work.log_prob)


@kernel(views=True)
def _criticise(weights: np.ndarray, layers: np.ndarray, actions: np.ndarray, work: Work) -> None:
    """Run every critic on these actions, and the observations that `work.xa` holds."""
    _copy(actions, work.xa[len(work.x) :])
    for critic in layers:
        forward(weights, critic, 0, work.xa, work.units)


@kernel(views=True)
def _lowest(layers: np.ndarray, units: np.ndarray, out: np.ndarray) -> None:
    out[:] = np.inf
    for critic in layers:
        q = outputs(units, critic[-1])[0]
        for b in range(len(out)):
            out[b] = out[b] if out[b] <= q[b] else q[b]


@kernel(views=True)
def _critic_gradient(nets: Networks, work: Work, radius: float) -> float:
    size, loss = len(work.target), 0.0
    for critic in nets.critic_layers:
        q, error = outputs(work.units, critic[-1])[0], outputs(work.errors, critic[-1])[0]
        for b in range(size):
            gap = q[b] - work.target[b]
            error[b] = (1 + radius if gap > 0 else 1 - radius) * gap / size
            loss += error[b] * gap / 2
        weights, gradient = nets.critics[WEIGHTS], nets.critics[GRADIENT]
        backward(weights, gradient, critic, 0, work.xa, work.units, work.errors)
    return loss


@kernel(views=True)
def _action_slopes(nets: Networks, work: Work, lowest: np.ndarray) -> np.ndarray:
    """The derivative of the lowest critic by the actions. `lowest` is used up."""
    own, total = work.slopes[0], work.slopes[1]
    total[:] = 0
    for critic in nets.critic_layers:
        q, error = outputs(work.units, critic[-1])[0], outputs(work.errors, critic[-1])[0]
        for b in range(len(lowest)):
            error[b] = q[b] == lowest[b]
            lowest[b] = np.nan if error[b] else lowest[b]  # the first of two equals takes it all
        input_gradient(nets.critics[WEIGHTS], critic, work.units, work.errors, own)
        for i in range(len(total)):
            for b in range(len(lowest)):
                total[i, b] += own[i, b]
    return total


@kernel(views=True)
def _actor_gradient(nets: Networks, work: Work, ent_coef: float) -> float:
    size, dimensions, loss = len(work.target), len(work.actions), 0.0
    _lowest(nets.critic_layers, work.units, work.target)
    for b in range(size):
        loss += (ent_coef * work.log_prob[b] - work.target[b]) / size
    slopes = _action_slopes(nets, work, work.target)
    head = outputs(work.actor_units, nets.actor_layers[-1])
    error = outputs(work.actor_errors, nets.actor_layers[-1])
    for i in range(dimensions):
        for b in range(size):
            action, log_std = work.actions[i, b], head[dimensions + i, b]
            squashing = np.float32(1) - action * action
            by_action = ent_coef * 2 * action / (squashing + EPSILON) - slopes[i, b]
            error[i, b] = by_action * squashing / size
            by_log_std = error[i, b] * np.exp(log_std) * work.noise[0, b, i] - ent_coef / size
            error[dimensions + i, b] = by_log_std if LOG_STD_MIN <= log_std <= LOG_STD_MAX else 0
    weights, gradient = nets.actor[WEIGHTS], nets.actor[GRADIENT]
    backward(weights, gradient, nets.actor_layers, 0, work.x, work.actor_units, work.actor_errors)
    return loss


@kernel(views=True)
def update(
    nets_: tuple,
    scalings: tuple[Scaling, ...],
    batch: tuple,
    work_: tuple,
    settings: tuple[float, float, float, float, float],
    options: tuple[Coefficients, ...],
) -> tuple[int, tuple[float, float, float, float]]:
    """Returns a status, and `Stats`. numba takes plain tuples much faster than named ones."""
    nets, work = Networks(*nets_), Work(*work_)
    x, next_x, action, reward, done = batch
    radius, _, tau, target_entropy, ent_coef = settings
    actor_options, critic_options, temperature_options = options
    is_learned = len(nets.temperature_steps) > 0
    if is_learned:
        ent_coef = math.exp(nets.temperature[WEIGHTS, 0])

    _draw(nets, next_x, scalings[ACTOR], work.noise[1], work)
    _scale(next_x, scalings[TARGET], work.xa)
    _criticise(nets.target, nets.critic_layers, work.actions, work)
    _lowest(nets.critic_layers, work.units, work.target)
    for b in range(len(reward)):
        soft_value = work.target[b] - ent_coef * work.log_prob[b]
        work.target[b] = reward[b] + (1 - done[b]) * work.discounts[b] * soft_value

    _draw(nets, x, scalings[ACTOR], work.noise[0], work)
    _scale(x, scalings[CRITIC], work.xa)
    _criticise(nets.critics[WEIGHTS], nets.critic_layers, action, work)
    critic_loss = _critic_gradient(nets, work, radius)
    if not descend(nets.critics, nets.critic_steps, critic_options, critic_loss, math.inf):
        return CRITIC_NOT_FINITE, (0.0, 0.0, 0.0, 0.0)

    ent_coef_loss = 0.0
    if is_learned:
        memory, steps = nets.temperature, nets.temperature_steps
        memory[GRADIENT, 0] = -(work.log_prob.mean() + target_entropy)
        ent_coef_loss = float(memory[GRADIENT, 0] * memory[WEIGHTS, 0])
        if not descend(memory, steps, temperature_options, ent_coef_loss, math.inf):
            return ENTROPY_NOT_FINITE, (0.0, 0.0, 0.0, 0.0)

    _criticise(nets.critics[WEIGHTS], nets.critic_layers, work.actions, work)
    actor_loss = _actor_gradient(nets, work, ent_coef)
    if not descend(nets.actor, nets.actor_steps, actor_options, actor_loss, math.inf):
        return ACTOR_NOT_FINITE, (0.0, 0.0, 0.0, 0.0)
    if tau:
        polyak(nets.critics[WEIGHTS], nets.target, tau)
    return DONE, (ent_coef, ent_coef_loss, critic_loss, actor_loss)


@kernel(views=True)
def act(
    weights: np.ndarray,
    layers: np.ndarray,
    scaling: Scaling,
    x: np.ndarray,
    noise: np.ndarray,
    units: np.ndarray,
) -> np.ndarray:
    """`(B, A)` actions for `(F, B)` observations, which it scales in place."""
    _scale(x, scaling, x)
    forward(weights, layers, 0, x, units)
    actions = np.empty(noise.shape, np.float32)
    _squash(outputs(units, layers[-1]), noise, actions.T, np.empty(len(noise), np.float32))
    return actions
