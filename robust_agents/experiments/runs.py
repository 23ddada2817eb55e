"""From an experiment's tables to its training runs, every one of them checked."""

import itertools
import json
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any, NamedTuple

import gymnasium as gym
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecEnv

from robust_agents.experiments.building import env_factory, make_model, own_lanes
from robust_agents.experiments.scoring import check_sweep
from robust_agents.experiments.spec import (
    MAX_RUNS,
    MAX_SNAPSHOTS,
    AgentTable,
    Experiment,
    SweepTable,
    TaskTable,
)
from robust_agents.experiments.training import PRESETS, Training, digest, preset_settings
from robust_agents.sb3.loading import agent_class

FlatTable = dict[tuple[str, ...], Any]

# As for `FIRST_TRAINING_FIELDS`, this must never change.
FIRST_SWEEP_FIELDS = frozenset(
    {"grid", "episodes", "seed", "deterministic", "cross", "info_keys"}
    | {"max_episode_steps", "batch_size"}
)


def sweep_key(sweep: SweepTable) -> str:
    """The name of the folder for a run's report."""
    fields = sweep.model_dump(include=set(FIRST_SWEEP_FIELDS))
    fields |= sweep.model_dump(exclude_defaults=True)
    ranges = sweep.find_failure.ranges if sweep.find_failure else None
    return f"sweep-{digest(fields, ordered=[*sweep.grid, *sweep.worlds, *(ranges or ())])}"


class Run(NamedTuple):
    """A training, its sweep, the columns that label its rows, and the code behind its names."""

    training: Training
    sweep: SweepTable
    columns: dict[str, Any]
    agent: type[BaseAlgorithm]
    make_env: Callable[[], gym.Env]
    make_swept_env: Callable[[], gym.Env]  # with the sweep's time limit
    keeps_best: bool = False
    defaults_since: int = 1  # a model of an earlier format was trained with other defaults

    def __str__(self) -> str:
        task = f" on {self.columns['task']}" if "task" in self.columns else ""
        return f"{self.columns['policy']}{task}, seed {self.training.seed}"

    @property
    def key(self) -> str:
        """Two tasks can share a training, and score it in different worlds."""
        return f"{self.training.key}/{sweep_key(self.sweep)}"

    def had_other_defaults(self, record: Mapping[str, Any]) -> bool:
        """Was the model of this `training.json` trained otherwise than it would be today?"""
        lacks_its_best = self.keeps_best and not record["keep_best"]
        return lacks_its_best or record["model_format"] < self.defaults_since

    def make_envs(self) -> gym.Env | VecEnv:
        training = self.training
        lanes = own_lanes(self.agent, training.env, training.settings) if training.is_bare else None
        return lanes or training.make_envs(self.make_env)

    def build(self, env: gym.Env | VecEnv) -> BaseAlgorithm:
        training = self.training
        base = preset_settings(training.preset, self.agent) if training.preset else {}
        return make_model(self.agent, env, merged(base, training.settings), training.seed)


def list_runs(experiment: Experiment) -> list[Run]:
    """Every run, after building each agent on each task with each combination of its settings."""
    axes, counts = {}, dict.fromkeys([None, *experiment.tasks], 0)
    for name, table in experiment.agents.items():
        with _inside(f"agents.{name}"):
            axes[name] = _axes(table)
        for task in experiment.tasks_of(name):
            levels = math.prod(map(len, axes[name].values()))
            counts[task] += len(table.seeds or experiment.seeds) * levels
    if (count := sum(counts.values())) > MAX_RUNS:
        raise ValueError(f"This experiment has {count:,} runs, and the limit is {MAX_RUNS:,}")
    pairs = [(name, *pair) for name in axes for pair in experiment.tasks_of(name).items()]
    for (task, _), where in {(task, where.env): where for _, task, where in pairs}.items():
        _check_task(experiment, task, where, counts[task])

    runs: list[Run] = []
    for name, task, _ in pairs:
        with _inside(f"agents.{name}" + (f" on tasks.{task}" if task else "")):
            for values in itertools.product(*axes[name].values()):
                chosen = dict(zip(axes[name], values, strict=True))
                runs += _one_policy(experiment, name, task, chosen)
    if len({str(run) for run in runs}) < len(runs):
        raise ValueError("Two policies have one name: rename an agent, or drop a repeated level")
    order = {task: place for place, task in enumerate(counts)}
    return sorted(runs, key=lambda run: order[run.columns.get("task")])


@contextmanager
def _inside(table: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{table}: {error}") from error


def _axes(table: AgentTable) -> FlatTable:
    axes = _flat(table.grid)
    for path, levels in axes.items():
        if not isinstance(levels, list) or not levels:
            raise ValueError(f"grid.{'.'.join(path)} must list one or more levels, got {levels!r}")
        if path in _flat(table.settings):
            raise ValueError(f"{'.'.join(path)} is in both settings and grid. Keep one.")
    return axes


def _check_task(experiment: Experiment, name: str | None, task: TaskTable, runs: int) -> None:
    with _inside(f"tasks.{name}" if name else "env"):
        env = env_factory(task.env, task.params)()
    with env, _inside(f"tasks.{name}" if name else "sweep"):
        columns = ["agent", "train_seed", *["task"] * bool(name)]
        check_sweep(env, experiment.sweep_of(task), runs, columns)


def _one_policy(
    experiment: Experiment, name: str, task: str | None, levels: FlatTable
) -> list[Run]:
    table, where = experiment.agents[name], experiment.tasks_of(name)[task]
    shared_steps = None if table.preset else where.total_timesteps or experiment.total_timesteps
    if not (table.total_timesteps or shared_steps or table.preset):
        raise ValueError("total_timesteps is missing, both here and at the top of the experiment")
    agent, sweep = agent_class(table.agent), experiment.sweep_of(where)
    settings = _flat(table.settings) | _flat(_nested(levels))
    in_logs = table.randomize_log
    training = Training(
        env=where.env,
        params=where.params,
        agent=table.agent if ":" in table.agent else agent.__name__,
        preset=table.preset,
        settings=_nested(settings),
        randomize=table.randomize,
        total_timesteps=table.total_timesteps or shared_steps,
        seed=0,
        randomize_chance=table.randomize_chance,
        randomize_after=table.randomize_after,
        randomize_log=not isinstance(table.randomize, dict) if in_logs is None else in_logs,
        history=table.history,
        n_envs=table.n_envs,
        normalize=table.normalize,
        every=sweep.every,
    )
    label = " ".join([name, *(f"{path[-1]}={_cell(level)}" for path, level in levels.items())])
    labels = {"policy": label, "agent": training.agent} | ({"task": task} if task else {})
    shown = {f"setting.{'.'.join(path)}": _cell(value) for path, value in settings.items()}
    runs = [
        Run(
            training=training._replace(seed=seed),
            sweep=sweep,
            columns={**labels, "run": number, "train_seed": seed, **shown},
            agent=agent,
            make_env=env_factory(where.env, where.params),
            make_swept_env=env_factory(where.env, where.params, sweep.max_episode_steps),
        )
        for number, seed in enumerate(table.seeds or experiment.seeds)
    ]
    _check_snapshots(runs[0])  # first, since building an agent can take seconds
    with closing(runs[0].make_envs()) as probe:
        model = runs[0].build(probe)
    keeps_best = getattr(model, "keep_best", False)
    defaults_since = getattr(model, "_defaults_since", 1)
    return [run._replace(keeps_best=keeps_best, defaults_since=defaults_since) for run in runs]


def _check_snapshots(run: Run) -> None:
    every, steps, preset = run.training.every, run.training.total_timesteps, run.training.preset
    if every is None:
        return
    if preset:
        with run.make_env() as env:
            if env.spec and env.spec.max_episode_steps:
                longest = PRESETS[preset].episodes * env.spec.max_episode_steps
                steps = min(steps or longest, longest)
    if steps and steps // every > MAX_SNAPSHOTS:
        raise ValueError(
            f"every={every:,} keeps {steps // every:,} snapshots in {steps:,} steps, and the limit "
            f"is {MAX_SNAPSHOTS:,}. Make it {math.ceil(steps / MAX_SNAPSHOTS):,} or more."
        )


def merged(settings: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    return _nested(_flat(settings) | _flat(changes))


def _cell(value: object) -> object:
    return json.dumps(value) if isinstance(value, list | dict) else value


def _flat(table: Mapping[str, Any]) -> FlatTable:
    """Nested tables as one, so that `policy_kwargs` from two places merge.

    `ranges` stay whole, since `{}` is the nominal world, and leaving them out is the usual ranges.
    """
    flat: FlatTable = {}
    for key, value in table.items():
        inner = _flat(value) if isinstance(value, dict) and key != "ranges" else {(): value}
        flat |= {(key, *path): leaf for path, leaf in inner.items()}
    return flat


def _nested(flat: FlatTable) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for (*path, last), value in flat.items():
        table = nested
        for key in path:
            if not isinstance(table := table.setdefault(key, {}), dict):
                raise ValueError(f"{key} is given both as a table and as {table!r}")
        table[last] = value
    return nested
