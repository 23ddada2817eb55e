"""How large a shift is, and how hard a worst case is to explore."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from scipy import special

from robust_gym.core.checks import check_choice
from robust_gym.tabular.model.mdp import TabularMDP
from robust_gym.tabular.model.outcomes import Outcomes, group
from robust_gym.tabular.planner.bellman import Bellman
from robust_gym.tabular.planner.policies import TabularRule, action_weights
from robust_gym.tabular.planner.support import (
    is_covered,
    names_every_outcome,
    rewards_of_every_state,
)
from robust_gym.tabular.planner.within_ball import WithinBall
from robust_gym.uncertainty.rows import DIVERGENCES
from robust_gym.uncertainty.sets import SUPPORTS, Uncertainty, distributions

MAX_POLICIES = 20_000


def implied_radius(
    nominal: Any,
    perturbed: Any,
    divergence: str = "tv",
    *,
    per_pair: bool = False,
    support: str = "nominal",
) -> Any:
    """The smallest radius whose ball around `nominal` holds `perturbed`.

    Outcomes are the same if their next state, reward and termination are. A shift that brings a
    new outcome is infinitely far in KL and chi-square; in TV it needs `support="full"`.
    If not even full support reaches that outcome, no ball holds the shift, and it is refused.

    Args:
        nominal: A `TabularMDP`, a tabular env, or distributions along the last axis of an array.
        perturbed: The same after the shift.
        divergence: `"tv"`, `"kl"` or `"chi2"`.
        per_pair: Give each state and action its own radius, as an `(S, A)` array.
        support: That of the ball which the radius is for: `"nominal"` or `"full"`.
    """
    check_choice("divergence", divergence, DIVERGENCES)
    check_choice("support", support, SUPPORTS)
    first, second = (
        TabularMDP.from_env(x) if isinstance(x, gym.Env | str) else x for x in (nominal, perturbed)
    )
    if isinstance(first, TabularMDP) and isinstance(second, TabularMDP):
        if (first.allowed.shape, first.horizon) != (second.allowed.shape, second.horizon):
            raise ValueError(f"nominal and perturbed must have the same sizes: {first}, {second}")
        counted = (first.allowed & (first._acting | second._acting)[:, None]).ravel()
        _check_comparable(first, second, counted)
        radii, escapes = np.zeros(counted.size), False
        for h in range(first._rows if first._timed or second._timed else 1):
            outcomes, p, q = _aligned(first._at(h), second._at(h), counted)
            terms = np.bincount(outcomes[:, 0].astype(int), _terms(p, q, divergence), counted.size)
            radii = np.maximum(radii, terms)
            escapes = escapes or bool((p == 0).any())
            if divergence == "tv":
                _check_covered(first, h, outcomes[p == 0])
        radii = radii.reshape(first.allowed.shape)
    else:
        p, q = distributions("nominal", nominal), distributions("perturbed", perturbed)
        if p.shape != q.shape:
            raise ValueError(f"nominal and perturbed must have one shape: {p.shape}, {q.shape}")
        radii, escapes = np.maximum(_terms(p, q, divergence).sum(axis=-1), 0), q[p == 0].any()
    if escapes and divergence == "tv" and support != "full":
        raise ValueError(
            "This shift brings new outcomes, which no ball with nominal support holds. Pass "
            'support="full", both here and to the Uncertainty.'
        )
    return radii if per_pair else float(radii.max())


def _check_comparable(nominal: TabularMDP, perturbed: TabularMDP, counted: np.ndarray) -> None:
    """A ball moves the outcomes of an action, and nothing else."""
    if (lost := counted & ~perturbed.allowed.ravel()).any():
        state, action = divmod(int(lost.argmax()), nominal.n_actions)
        raise ValueError(
            f"No ball around nominal holds this shift. Action {action} in state {state} is illegal "
            "in perturbed. Give both the same legal actions."
        )
    if not np.allclose(nominal.initial, perturbed.initial):
        raise ValueError(
            "No ball around nominal holds this shift. The start states differ, which no radius "
            "covers. Give both the same start."
        )


def _aligned(first: Outcomes, second: Outcomes, counted: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each outcome that a counted pair has on either side, as `group` gives it, and its chances."""
    table = np.concatenate([first.columns(), second.columns()])
    keys, index = group(table)
    split, pair = len(first.probability), keys[:, 0].astype(int)
    p = np.bincount(index[:split], first.probability, len(keys))
    q = np.bincount(index[split:], second.probability, len(keys))
    return tuple(column[counted[pair]] for column in (keys, p, q))


def _check_covered(nominal: TabularMDP, h: int, new: np.ndarray) -> None:
    if not (covered := is_covered(nominal, h, new)).all():
        pair, next_state, reward, _ = new[covered.argmin()]
        state, action = divmod(int(pair), nominal.n_actions)
        raise ValueError(
            f"No ball around nominal holds this shift. Action {action} in state {state} can now "
            f"lead to state {next_state:.0f} and pay {reward:g}, which even full support does not "
            "reach. Give that outcome a small chance in nominal, or its reward in outcome_rewards."
        )


def _terms(p: np.ndarray, q: np.ndarray, divergence: str) -> np.ndarray:
    match divergence:
        case "tv":
            return abs(q - p) / 2
        case "kl":
            return special.kl_div(q, p)
        case "chi2":
            return np.divide((q - p) ** 2, p, out=np.where(q > 0, np.inf, 0.0), where=p > 0)
    raise ValueError(f"implied_radius has no formula for the divergence {divergence!r}")


def visitation_ratio(
    mdp: TabularMDP, uncertainty: Uncertainty, policy: TabularRule | None = None
) -> float:
    """How much likelier a state can be in a policy's worst world than in the nominal one.

    It is the largest ratio over steps and states. With no `policy` it is also the largest over all
    deterministic policies, `C_vr`, for problems with up to 20,000 that differ.
    """
    bellman = Bellman(mdp, uncertainty)
    if mdp.horizon == math.inf:
        raise ValueError("visitation_ratio needs a finite horizon")
    if policy is not None:
        return _ratio(bellman, action_weights(mdp, policy))
    if not isinstance(bellman.adversary, WithinBall):
        raise ValueError(f"With {uncertainty!r}, visitation_ratio needs a policy")
    policies = _distinct_policies(bellman.adversary)
    return max(_ratio(bellman, action_weights(mdp, each)) for each in policies)


def _ratio(bellman: Bellman, weights: np.ndarray) -> float:
    mdp, (v, _) = bellman.mdp, bellman.run(weights)
    nominal = worst = mdp.initial
    largest = 1.0
    for h in range(mdp.horizon - 1):
        nominal = mdp._at(h).advance(nominal, weights[h])
        worst = bellman.worst_step(h, v[h + 1], weights).advance(worst, weights[h])
        ratios = np.divide(worst, nominal, out=np.where(worst > 0, np.inf, 0.0), where=nominal > 0)
        largest = max(largest, float(ratios.max()))
    return largest


def _distinct_policies(ball: WithinBall) -> Iterator[np.ndarray]:
    """Every policy, counting identical actions once and skipping states that a step cannot see."""
    mdp = ball.mdp
    choices, count, possible = {}, 1, mdp.initial > 0
    for h in range(mdp.horizon):
        for state in np.flatnonzero(possible):
            choices[h, state] = _distinct_actions(ball, h, int(state))
            count *= len(choices[h, state])
            if count > MAX_POLICIES:
                raise ValueError(f"mdp has over {MAX_POLICIES:,} distinct policies: pass one")
        if ball.rule.full:
            possible = mdp._acting | names_every_outcome(mdp)
        else:
            possible = mdp._at(h).advance(possible, mdp.allowed) > 0

    table = np.tile(mdp.allowed.argmax(axis=1), (mdp.horizon, 1))
    places = tuple(np.transpose(list(choices)))
    for actions in itertools.product(*choices.values()):
        table[places] = actions
        yield table


def _distinct_actions(ball: WithinBall, h: int, state: int) -> list[int]:
    step, seen = ball.mdp._at(h), {}
    for action in np.flatnonzero(ball.mdp.allowed[state]):
        pair = state * ball.mdp.n_actions + action
        outcomes = (
            column[step.start[pair] : step.start[pair + 1]].tobytes() for column in step[1:]
        )
        unlisted = b""
        if ball.rule.full and names_every_outcome(ball.mdp):
            unlisted = rewards_of_every_state(ball.mdp, h, np.array([pair])).tobytes()
        seen[ball.levels[pair], unlisted, *outcomes] = int(action)
    return list(seen.values())
