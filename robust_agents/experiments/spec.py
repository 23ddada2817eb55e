"""What an experiment file may say."""

import json
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from robust_gym._checks import Range, check_choice
from robust_gym._files import PathLike

MAX_RUNS = 10_000
MAX_FILE_BYTES = 1_000_000
Count = Annotated[int, Field(ge=1)]
Name = Annotated[str, Field(min_length=1)]


def _list_seeds(given: Any) -> list[int]:
    if not isinstance(given, list):
        return list(range(Range(1, MAX_RUNS, integer=True).check("a count of seeds", given)))
    seeds = [Range(0, 2**32 - 1, integer=True).check("each seed", seed) for seed in given]
    if not seeds or len(set(seeds)) < len(seeds):
        raise ValueError(f"must list one or more different seeds, got {given}")
    return seeds


Seeds = Annotated[list[int], BeforeValidator(_list_seeds)]


class Table(BaseModel):
    model_config = ConfigDict(strict=True, frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            raise ValueError(f"must be a table with keys among {', '.join(cls.model_fields)}")
        for key in given:
            check_choice("key", key, cls.model_fields)
        steps = given.get("total_timesteps")
        whole = isinstance(steps, float) and steps.is_integer()  # as people write 1e6
        return {**given, "total_timesteps": int(steps)} if whole and steps else given


class AgentTable(Table):
    agent: Name
    settings: dict[str, Any] = {}
    grid: dict[str, Any] = {}
    randomize: dict[str, Any] = {}
    preset: str | None = None
    seeds: Seeds | None = None
    total_timesteps: Count | None = None
    env: Name | None = None


class SweepTable(Table):
    """`robust_gym.sweep`'s arguments."""

    grid: dict[str, Any]
    episodes: Count = 100
    seed: Annotated[int, Field(ge=0)] = 0
    deterministic: bool = True
    cross: bool = False
    info_keys: list[str] = []
    max_episode_steps: Count | None = None
    batch_size: Count = 50


class Experiment(Table):
    env: Name
    params: dict[str, Any] = {}
    seeds: Seeds = [0]
    total_timesteps: Count | None = None
    agents: Annotated[dict[Name, AgentTable], Field(min_length=1)]
    sweep: SweepTable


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
        return tomllib.loads(text)
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} must be saved as UTF-8: {error}") from None
    except tomllib.TOMLDecodeError as error:
        message = str(error).replace("end of document", f"line {len(text.splitlines())}, the last")
        raise ValueError(f"{path} is not valid TOML: {message}") from None


def _as_list(value: Any) -> Any:
    if isinstance(value, range):
        return list(value)
    if hasattr(value, "tolist") and not isinstance(value, type):
        return value.tolist()
    raise ValueError(
        f"An experiment holds only numbers, text, lists and tables, so that a rerun can recognise "
        f"its settings, but got {value!r}. Put it in a subclass, and name that as the agent."
    )


def _describe(error: Any) -> str:
    where = ".".join(map(str, error["loc"])) or "experiment"
    if error["type"] == "value_error":
        return f"{where}: {error['ctx']['error']}"
    if error["type"] == "missing":
        return f"{where} is missing"
    return f"{where}: {error['msg']}, got {error['input']!r}"
