"""What an experiment file may say."""

import json
import math
import tomllib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import ErrorDetails

from robust_gym.core.checks import Range, check_choice
from robust_gym.core.files import PathLike, parse_toml

MAX_RUNS = 10_000
MAX_SNAPSHOTS = 10_000  # of one run
MAX_LIST = 100_000
MAX_ENVS = 1_024
MAX_FILE_BYTES = 1_000_000
USUAL = "usual"
Share = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=1)]
Name = Annotated[str, Field(min_length=1)]


def _list_seeds(given: object) -> list[int]:
    if not isinstance(given, list):
        return list(range(Range(1, MAX_RUNS, integer=True).check("a count of seeds", given)))
    seeds = [Range(0, 2**32 - 1, integer=True).check("each seed", seed) for seed in given]
    if not seeds or len(set(seeds)) < len(seeds):
        raise ValueError(f"must list one or more different seeds, got {given}")
    return seeds


Seeds = Annotated[list[int], BeforeValidator(_list_seeds)]


def _check_randomize(given: object) -> object:
    are_patterns = isinstance(given, list) and all(isinstance(each, str) for each in given)
    if not (given == USUAL or are_patterns or isinstance(given, dict)):
        raise ValueError(f'must be "usual", a list of patterns or a table of ranges, got {given!r}')
    return given


class TomlTable(BaseModel):
    model_config = ConfigDict(strict=True, frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: object) -> object:
        if not isinstance(given, dict):
            raise ValueError(f"must be a table with keys among {', '.join(cls.model_fields)}")
        for key in given:
            check_choice("key", key, cls.model_fields)
        steps = given.get("total_timesteps")
        whole = isinstance(steps, float) and steps.is_integer()  # as people write 1e6
        return {**given, "total_timesteps": int(steps)} if whole and steps else given


class AgentTable(TomlTable):
    agent: Name
    settings: dict[str, Any] = {}
    grid: dict[str, Any] = {}
    randomize: Annotated[dict[str, Any] | list[str] | str, BeforeValidator(_check_randomize)] = {}
    randomize_chance: Share = 1.0
    randomize_after: Share = 0.0
    randomize_log: bool | None = None
    history: Annotated[int, Field(ge=0)] = 0
    n_envs: Annotated[int, Field(ge=1, le=MAX_ENVS)] = 1
    normalize: bool = False
    preset: str | None = None
    seeds: Seeds | None = None
    total_timesteps: Count | None = None
    env: Name | None = None
    tasks: list[Name] | None = None

    @model_validator(mode="after")
    def _has_something_to_randomize(self) -> Self:
        stray = [key for key in self.model_dump(exclude_defaults=True) if "randomize_" in key]
        if stray and not self.randomize:
            raise ValueError(f"{stray[0]} needs randomize")
        return self


class FailureTable(TomlTable):
    """`robust_gym.find_failure`'s arguments."""

    threshold: float
    worlds: Count = 1024
    episodes: Count = 5
    ranges: dict[str, Any] | list[str] | None = None


class Scored(TomlTable):
    """The worlds in which a run is scored."""

    grid: dict[str, Any] = {}
    worlds: dict[Name, dict[str, Any]] = {}
    find_failure: FailureTable | None = None


class SweepTable(Scored):
    """`robust_gym.sweep`'s arguments, and two of its own."""

    episodes: Count = 100
    seed: Annotated[int, Field(ge=0)] = 0
    deterministic: bool = True
    cross: bool = False
    info_keys: list[str] = []
    max_episode_steps: Count | None = None
    batch_size: Count = 50
    stagger: bool = False
    every: Count | None = None

    def playing(self) -> dict[str, Any]:
        """The arguments that say how an episode is played."""
        return self.model_dump(include={"deterministic", "info_keys", "max_episode_steps"})


class TaskTable(Scored):
    env: Name
    params: dict[str, Any] = {}
    total_timesteps: Count | None = None
    score_range: Annotated[list[float], Field(min_length=2, max_length=2)] | None = None

    @model_validator(mode="after")
    def _has_a_span(self) -> Self:
        if self.score_range and not 0 < self.score_range[1] - self.score_range[0] < math.inf:
            raise ValueError(f"score_range must be low then high, got {self.score_range}")
        return self


class Experiment(TomlTable):
    env: Name | None = None
    params: dict[str, Any] = {}
    tasks: dict[Name, TaskTable] = {}
    seeds: Seeds = [0]
    total_timesteps: Count | None = None
    agents: Annotated[dict[Name, AgentTable], Field(min_length=1)]
    sweep: SweepTable = SweepTable()

    @model_validator(mode="after")
    def _has_an_env_or_tasks(self) -> Self:
        if not (self.env or self.tasks):
            raise ValueError("env is missing, and there are no [tasks.<name>] in its place")
        first = f"tasks.{next(iter(self.tasks), '')}"
        if self.tasks and (self.env or self.params):
            raise ValueError(f"give env and params inside {first} and each other task, not on top")
        for name, table in self.agents.items():
            if self.tasks and table.env:
                raise ValueError(f"agents.{name}.env does not go with {first}. List its tasks.")
            if table.tasks is not None and not (self.tasks and table.tasks):
                raise ValueError(f"agents.{name}.tasks must name one or more [tasks.<name>]")
            for task in table.tasks or ():
                check_choice(f"task of agents.{name}", task, self.tasks)
        return self

    def tasks_of(self, agent: str) -> dict[str | None, TaskTable]:
        """With `env` in place of tasks, there is one, whose name is None."""
        table = self.agents[agent]
        if not self.tasks:
            return {None: TaskTable(env=table.env or self.env or "", params=self.params)}
        return {k: v for k, v in self.tasks.items() if table.tasks is None or k in table.tasks}

    def sweep_of(self, task: TaskTable) -> SweepTable:
        own = {name: getattr(task, name) for name in Scored.model_fields if getattr(task, name)}
        return self.sweep.model_copy(update=own)

    def only(self, tasks: Collection[str]) -> Self:
        """With these tasks alone, and the agents that have one of them."""
        if not (self.tasks and tasks):
            raise ValueError("tasks must name one or more of the experiment's [tasks.<name>]")
        kept = {check_choice("task", name, self.tasks): self.tasks[name] for name in tasks}
        agents = {k: v for k, v in self.agents.items() if kept.keys() & self.tasks_of(k).keys()}
        if not agents:
            raise ValueError(f"No agent runs on the tasks {list(kept)}")
        return self.model_copy(update={"tasks": kept, "agents": agents})


def read_experiment(source: PathLike | Mapping[str, Any]) -> Experiment:
    """From a TOML file, or from a dict with the same keys."""
    data = source if isinstance(source, Mapping) else _read_toml(Path(source))
    try:
        return Experiment.model_validate(json.loads(json.dumps(dict(data), default=_as_list)))
    except ValidationError as error:
        raise ValueError("\n".join(map(_describe, error.errors()))) from None


def _read_toml(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"{path} is larger than the limit of {MAX_FILE_BYTES:,} bytes")
    try:
        text = path.read_text(encoding="utf-8-sig")
        return parse_toml(text)
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} must be saved as UTF-8: {error}") from None
    except tomllib.TOMLDecodeError as error:
        message = str(error).replace("end of document", f"line {len(text.splitlines())}, the last")
        raise ValueError(f"{path} is not valid TOML: {message}") from None
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _as_list(value: Any) -> Any:
    if isinstance(value, range):
        if value[MAX_LIST:]:
            raise ValueError(f"{value} is too long: the limit is {MAX_LIST:,} entries")
        return list(value)
    if hasattr(value, "tolist") and not isinstance(value, type):
        return value.tolist()
    raise ValueError(
        f"An experiment holds only numbers, text, lists and tables, so that a rerun can recognise "
        f"its settings, but got {value!r}. Put it in a subclass, and name that as the agent."
    )


def _describe(error: ErrorDetails) -> str:
    where = ".".join(map(str, error["loc"])) or "experiment"
    if error["type"] == "value_error":
        return f"{where}: {error['ctx']['error']}"
    if error["type"] == "missing":
        return f"{where} is missing"
    return f"{where}: {error['msg']}, got {error['input']!r}"
