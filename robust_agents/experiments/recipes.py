"""The ways to train that `harden` tries. Each is an experiment's agent table."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym

from robust_agents.experiments.building import constructor_defaults
from robust_agents.experiments.runs import merged
from robust_agents.sb3.loading import agent_class
from robust_gym.analysis.space import Space

PLAIN = "plain"
RADII, SHAKEN_RADII = (0.05, 0.15), (0.15, 0.3)
MOVED_IN_AN_EPISODE = 1.5  # parameters, on average; moving all of them ruins the nominal return
HISTORY = 3

Recipes = Mapping[str, Mapping[str, Any]]


def agent_tables(
    agent: str, settings: Mapping[str, Any], recipes: Recipes | None, env: gym.Env, space: Space
) -> dict[str, dict[str, Any]]:
    """Plain training comes first. A recipe's own settings win over the shared ones."""
    takes = constructor_defaults(agent_class(agent))
    plain = {"settings": {name: 0.0 for name in ("radius", "shake") if name in takes}}
    if recipes is None:
        recipes = _randomized(plain, env, space)
        if "radius" in takes:
            radii = SHAKEN_RADII if "shake" in takes else RADII
            recipes |= {f"radius {radius}": {"settings": {"radius": radius}} for radius in radii}
    if not isinstance(recipes, Mapping):
        raise ValueError(f"recipes must map names to agent tables, got {recipes!r}")
    tables = {}
    for name, recipe in {PLAIN: plain, **recipes}.items():
        if not isinstance(recipe, Mapping) or not isinstance(recipe.get("settings", {}), Mapping):
            raise ValueError(f"recipes[{name!r}] must be an agent table, got {recipe!r}")
        if recipe.get("grid"):
            raise ValueError(f"recipes[{name!r}] has a grid. Make each of its levels a recipe.")
        shared = settings if recipe.get("agent", agent) == agent else {}
        own = merged(shared, recipe.get("settings", {}))
        tables[name] = {"agent": agent, **recipe, "settings": own}
    return tables


def _randomized(plain: dict[str, Any], env: gym.Env, space: Space) -> dict[str, dict[str, Any]]:
    randomized = plain | {
        "randomize": space.ranges,
        "randomize_chance": min(MOVED_IN_AN_EPISODE / len(space), 0.5),
        "randomize_log": True,
    }
    recipes = {"randomized": randomized, "randomized late": randomized | {"randomize_after": 0.5}}
    observations = env.observation_space
    if isinstance(observations, gym.spaces.Box) and len(observations.shape) == 1:
        recipes["randomized with history"] = randomized | {"history": HISTORY}
    return recipes
