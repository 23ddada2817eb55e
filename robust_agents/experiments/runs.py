"""From an experiment's tables to its training runs, every one of them checked."""

import hashlib
import itertools
import json
import math
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import gymnasium as gym
from stable_baselines3.common.base_class import BaseAlgorithm

from robust_agents.experiments.building import env_factory, make_model
from robust_agents.experiments.origins import Origin, agent_identity, env_identity
from robust_agents.experiments.presets import preset_settings
from robust_agents.experiments.spec import MAX_RUNS, AgentTable, Experiment, SweepTable
from robust_agents.sb3.loading import agent_class
from robust_gym.evaluation.grid import Worlds
from robust_gym.evaluation.identity import Identity
from robust_gym.evaluation.rows import check_table

Flat = dict[tuple[str, ...], Any]

# The names of saved folders are digests of these fields, so the two sets must never change. Any
# later field needs a default that acts as before, and joins a digest only where it differs.
FIRST_TRAINING_FIELDS = frozenset(
    {"env", "params", "agent", "preset", "settings", "randomize", "total_timesteps", "seed"}
)
FIRST_SWEEP_FIELDS = frozenset(
    {"grid", "episodes", "seed", "deterministic", "cross", "info_keys"}
    | {"max_episode_steps", "batch_size"}
)


class Training(NamedTuple):
    """All that decides a trained model. Names in the report are no part of it."""

    env: str
    params: dict[str, Any]
    agent: str
    preset: str | None
    settings: dict[str, Any]
    randomize: dict[str, Any]
    total_timesteps: int | None
    seed: int

    @property
    def key(self) -> str:
        """The name of the run's folder. Saved experiments depend on it, so it must not change."""
        name = re.sub(r"\W", "", self.agent.rpartition(":")[2], flags=re.ASCII)
        fields = {
            field: value
            for field, value in self._asdict().items()
            if field in FIRST_TRAINING_FIELDS or value != self._field_defaults[field]
        }
        return f"{name}-seed{self.seed}-{digest(fields, ordered=self.randomize)}"


def sweep_key(sweep: SweepTable) -> str:
    """The name of the folder for a run's report."""
    first = sweep.model_dump(include=set(FIRST_SWEEP_FIELDS))
    return f"sweep-{digest(first | sweep.model_dump(exclude_defaults=True), ordered=sweep.grid)}"


class Run(NamedTuple):
    """A training, the columns that label its rows, and the code that its names stand for."""

    training: Training
    columns: dict[str, Any]
    agent: type[BaseAlgorithm]
    make_env: Callable[[], gym.Env]
    make_swept_env: Callable[[], gym.Env]  # with the sweep's time limit
    origin: Origin
    keeps_best: bool = False

    def __str__(self) -> str:
        return f"{self.columns['policy']}, seed {self.training.seed}"

    def build(self, env: gym.Env) -> BaseAlgorithm:
        training = self.training
        base = preset_settings(training.preset, self.agent) if training.preset else {}
        settings = _nested(_flat(base) | _flat(training.settings))
        return make_model(self.agent, env, settings, training.seed, training.randomize)


def digest(data: dict[str, Any], ordered: Mapping[str, Any]) -> str:
    """A short name for `data`. The order of keys counts only in `ordered`."""
    text = json.dumps([data, list(ordered)], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def list_runs(experiment: Experiment) -> list[Run]:
    """Every run, after building each agent once with each combination of its settings."""
    axes, count = {}, 0
    for name, table in experiment.agents.items():
        with _inside(f"agents.{name}"):
            axes[name] = _axes(table)
        count += len(table.seeds or experiment.seeds) * math.prod(map(len, axes[name].values()))
    if count > MAX_RUNS:
        raise ValueError(f"This experiment has {count:,} runs, and the limit is {MAX_RUNS:,}")
    envs: dict[str, Identity] = {}
    for env in dict.fromkeys(table.env or experiment.env for table in experiment.agents.values()):
        _check_sweep(experiment, env, count)
        envs[env] = env_identity(env, experiment.params)

    runs: list[Run] = []
    for name, grid in axes.items():
        table = experiment.agents[name]
        with _inside(f"agents.{name}"):
            agent = agent_identity(agent_class(table.agent))
            origin = Origin(envs[table.env or experiment.env], agent)
            for levels in itertools.product(*grid.values()):
                runs += _one_policy(experiment, name, dict(zip(grid, levels, strict=True)), origin)
    if len({str(run) for run in runs}) < len(runs):
        raise ValueError("Two policies have one name: rename an agent, or drop a repeated level")
    return runs


@contextmanager
def _inside(table: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{table}: {error}") from error


def _axes(table: AgentTable) -> Flat:
    axes = _flat(table.grid)
    for path, levels in axes.items():
        if not isinstance(levels, list) or not levels:
            raise ValueError(f"grid.{'.'.join(path)} must list one or more levels, got {levels!r}")
        if path in _flat(table.settings):
            raise ValueError(f"{'.'.join(path)} is in both settings and grid. Keep one.")
    return axes


def _check_sweep(experiment: Experiment, name: str, runs: int) -> None:
    sweep = experiment.sweep
    with _inside("env"):
        env = env_factory(name, experiment.params)()
    with env, _inside("sweep"):
        grid = Worlds(env, sweep.grid, cross=sweep.cross)
        check_table(
            runs * len(grid.points) * sweep.episodes,
            grid.nominal,
            [*sweep.info_keys, "agent", "train_seed"],
        )


def _one_policy(experiment: Experiment, name: str, levels: Flat, origin: Origin) -> list[Run]:
    table = experiment.agents[name]
    steps = table.total_timesteps or (None if table.preset else experiment.total_timesteps)
    if not (steps or table.preset):
        raise ValueError("total_timesteps is missing, both here and at the top of the experiment")
    env, agent = table.env or experiment.env, agent_class(table.agent)
    called = table.agent if ":" in table.agent else agent.__name__
    settings = _flat(table.settings) | _flat(_nested(levels))
    label = " ".join([name, *(f"{path[-1]}={_cell(level)}" for path, level in levels.items())])
    shown = {f"setting.{'.'.join(path)}": _cell(value) for path, value in settings.items()}
    shared = env, experiment.params, called, table.preset, _nested(settings), table.randomize, steps
    make_env = env_factory(env, experiment.params)
    runs = [
        Run(
            Training(*shared, seed),
            {"policy": label, "run": number, "agent": called, "train_seed": seed, **shown},
            agent,
            make_env,
            env_factory(env, experiment.params, experiment.sweep.max_episode_steps),
            origin,
        )
        for number, seed in enumerate(table.seeds or experiment.seeds)
    ]
    with make_env() as probe:
        model = runs[0].build(probe)
    return [run._replace(keeps_best=getattr(model, "keep_best", False)) for run in runs]


def _cell(value: Any) -> Any:
    return json.dumps(value) if isinstance(value, list | dict) else value


def _flat(table: Mapping[str, Any]) -> Flat:
    """Nested tables as one, so that `policy_kwargs` from two places merge."""
    flat: Flat = {}
    for key, value in table.items():
        inner = _flat(value) if isinstance(value, dict) else {(): value}
        flat |= {(key, *path): leaf for path, leaf in inner.items()}
    return flat


def _nested(flat: Flat) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for (*path, last), value in flat.items():
        table = nested
        for key in path:
            if not isinstance(table := table.setdefault(key, {}), dict):
                raise ValueError(f"{key} is given both as a table and as {table!r}")
        table[last] = value
    return nested
