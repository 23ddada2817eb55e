"""Reading an MDP's outcomes from dense or sparse arrays."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from robust_gym.tabular.model.outcomes import Outcomes, Payoffs, check_size
from robust_gym.uncertainty.intervals import as_rows


def read(
    P: Any, R: Any, outcome_rewards: Any, allowed: ArrayLike | None, terminal: ArrayLike | None
) -> tuple[list[Outcomes], list[Payoffs], np.ndarray, int | None]:
    """Each step's outcomes and rewards, the legal actions, and any number of steps."""
    P = P if sparse.issparse(P) else np.asarray(P)
    states, actions = _sizes(P)
    allowed = _flags("allowed", allowed, (states, actions), default=True)
    terminal = _flags("terminal", terminal, (states,), default=False)
    if R is None and outcome_rewards is None:
        raise ValueError("Pass rewards: R, outcome_rewards or both")
    R = np.zeros(allowed.shape) if R is None else np.asarray(R, float)
    if R.ndim not in (2, 3) or R.shape[-2:] != allowed.shape or not R.size:
        raise ValueError(
            f"R must have the shape {allowed.shape}, or that with the step in front, got {R.shape}."
            " Rewards that depend on the next state go in outcome_rewards."
        )
    if outcome_rewards is not None and np.shape(outcome_rewards) != P.shape:
        raise ValueError(
            f"outcome_rewards must be shaped like P, {P.shape}, got {np.shape(outcome_rewards)}"
        )
    if P.ndim == 4 and R.ndim == 3 and len(P) != len(R):
        raise ValueError(f"P has {len(P)} steps, but R has {len(R)}")
    length = len(P) if P.ndim == 4 else len(R) if R.ndim == 3 else None

    stored = P.nnz if sparse.issparse(P) else np.count_nonzero(P)
    check_size(int(stored) * (1 if P.ndim == 4 else length or 1), "P")
    extras: list[sparse.csr_array | None]
    if P.ndim == 4:
        extras = [None] * len(P) if outcome_rewards is None else [*map(as_rows, outcome_rewards)]
        kernels = [
            _kernel(p, extra, terminal).checked(allowed, f"P at step {step}")
            for step, (p, extra) in enumerate(zip(P, extras, strict=True))
        ]
    else:
        extras = [None if outcome_rewards is None else as_rows(outcome_rewards)] * (length or 1)
        kernels = [_kernel(P, extras[0], terminal).checked(allowed, "P")] * (length or 1)

    if (bad := ~np.isfinite(R) & allowed).any():
        state, action = np.argwhere(bad)[0][-2:]
        raise ValueError(f"R, state {state}, action {action}, is NaN or infinite")
    rewards = np.broadcast_to(np.where(np.isfinite(R), R, 0), (len(kernels), states, actions))
    steps = [
        kernel._replace(reward=kernel.reward + np.repeat(reward.ravel(), kernel.sizes))
        for kernel, reward in zip(kernels, rewards, strict=True)
    ]
    payoffs = [
        Payoffs(reward.ravel(), extra, terminal)
        for reward, extra in zip(rewards, extras, strict=True)
    ]
    return steps, payoffs, allowed, length


def _sizes(P: Any) -> tuple[int, int]:
    shape = P.shape
    if sparse.issparse(P):
        fits = len(shape) == 2 and all(shape) and shape[0] % shape[1] == 0
    else:
        fits = len(shape) in (3, 4) and all(shape) and shape[-3] == shape[-1]
    if not fits:
        raise ValueError(f"P must be (S, A, S), (H, S, A, S) or a sparse (S * A, S), got {shape}")
    actions = shape[0] // shape[1] if sparse.issparse(P) else shape[-2]
    check_size(shape[-1] * actions, "P")
    return shape[-1], actions


def _flags(name: str, given: ArrayLike | None, shape: tuple[int, ...], default: bool) -> np.ndarray:
    flags = np.full(shape, default) if given is None else np.asarray(given)
    if flags.shape != shape or not np.isin(flags, (0, 1)).all():
        raise ValueError(f"{name} must be booleans of the shape {shape}, got {flags!r}")
    return flags.astype(bool, order="C")


def _kernel(P: Any, outcome_rewards: sparse.csr_array | None, terminal: np.ndarray) -> Outcomes:
    matrix = as_rows(P)
    matrix.eliminate_zeros()
    reward = np.zeros(matrix.nnz)
    if outcome_rewards is not None and matrix.nnz:
        reward = outcome_rewards[matrix.nonzero()]
    start, next_state = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32)
    return Outcomes(start, matrix.data, next_state, reward, terminal[next_state])
