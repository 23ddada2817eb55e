"""A plan, drawn on its grid world."""

from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

from robust_gym.core.checks import Range
from robust_gym.tabular.model import problems
from robust_gym.tabular.model.mdp import TabularMDP
from robust_gym.tabular.plan import Plan

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_plan(plan: Plan, env: gym.Env, *, step: int = 0, ax: "Axes | None" = None) -> "Axes":
    """Draw each cell's value and action at `step`, and the likeliest route from the start.

    `env` is a FrozenLake or CliffWalking, ours or Gymnasium's. Without `ax` it makes a figure,
    which `plot_plan(...).figure.savefig(path)` saves.
    """
    from matplotlib.figure import Figure

    cells, moves = _grid(env.unwrapped)
    if plan.policy.shape[-1] != cells.size:
        raise ValueError(f"plan has {plan.policy.shape[-1]} states, but env has {cells.size}")
    policy, v = np.atleast_2d(plan.policy), np.atleast_2d(plan.v)
    step = Range(0, len(policy) - 1, integer=True).check("step", step)
    ax = ax or Figure(layout="constrained").subplots()

    free = np.isin(cells, ["S", "F"])
    ax.set(facecolor="0.25", xticks=[], yticks=[])
    image = ax.imshow(np.where(free, v[step].reshape(cells.shape), np.nan), cmap="summer")
    ax.figure.colorbar(image, ax=ax, label="value", shrink=0.8)
    down, right = np.array(moves)[policy[step].reshape(cells.shape)[free]].T
    rows, columns = np.nonzero(free)
    ax.quiver(
        columns, rows, right, down, angles="xy", scale_units="xy", scale=2, pivot="mid", zorder=3
    )
    for (row, column), letter in np.ndenumerate(cells):
        if letter in "HCG":
            ax.text(column, row, letter, ha="center", va="center", color="white", zorder=4)
    rows, columns = np.divmod(_route(plan, env), cells.shape[1])
    ax.plot(columns, rows, color="#D55E00", linewidth=6, alpha=0.6)
    return ax


def _grid(env: Any) -> tuple[np.ndarray, tuple]:
    if type(env).__name__.endswith("CliffWalkingEnv"):
        return np.array([list(row) for row in problems.CLIFF]), problems.CLIFF_MOVES
    if type(env).__name__.endswith("FrozenLakeEnv"):
        return np.array([list(row) for row in env.desc]).astype(str), problems.LAKE_MOVES
    raise ValueError(f"env must be a FrozenLake or a CliffWalking, got {type(env).__name__}")


def _route(plan: Plan, env: gym.Env) -> list[int]:
    """The states visited if the likeliest outcome always happens."""
    length = len(plan.policy)  # the horizon; for an infinite one, the number of states
    mdp = TabularMDP.from_env(env, horizon=length)
    policy = np.broadcast_to(plan.policy, (length, mdp.n_states))
    route = [int(mdp.initial.argmax())]
    for h in range(length):
        step, pair = mdp._at(h), route[-1] * mdp.n_actions + policy[h, route[-1]]
        first, stop = step.start[pair : pair + 2]
        index = first + step.probability[first:stop].argmax()
        route.append(int(step.next_state[index]))
        if step.terminated[index]:
            break
    return route
