"""The options that commands share, and printing results."""

import ast
import functools
import inspect
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

from robust_gym import load_ranges
from robust_gym.core.run_folder import check_is_no_input

if TYPE_CHECKING:
    import pandas as pd

    from robust_gym.evaluation.report.report import Report

NO = 3  # the exit status of a command whose answer is no; errors have 1 and 2
_OUTPUTS = ("output", "summary", "film", "trace", "plot")  # the options that name a file to write

Env = Annotated[
    str,
    typer.Argument(
        help="An id, package.module:function that makes an env, a robot's files, quadruped or arm."
    ),
]
ParamTexts = Annotated[
    list[str] | None,
    typer.Option("--param", metavar="NAME=VALUE", help="Set a parameter of the env."),
]
RequireTexts = Annotated[
    list[str] | None,
    typer.Option(metavar='"COLUMN OP NUMBER"', help="What each episode must meet; <=, >= or ==."),
]
Seed = Annotated[int, typer.Option(min=0, help="The random seed.")]
Workers = Annotated[
    int | None,
    typer.Option(
        "--jobs", "--n-jobs", help="Cores to use; -1 for all. By default 1, or all for a robot."
    ),
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler, whose workers then play.")
]
TimeLimit = Annotated[int | None, typer.Option(help="A time limit for each episode.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace earlier results.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else.")]


class Ranges(NamedTuple):
    """The options that give ranges."""

    ranges: Annotated[
        list[str] | None,
        typer.Option(
            "--range",
            metavar="NAME=LOW,HIGH",
            help="A parameter or pattern, with its ends or else its usual ones. By default, all.",
        ),
    ] = None
    ranges_file: Annotated[
        Path | None,
        typer.Option(
            "--ranges",
            metavar="FILE",
            help="A TOML file of ranges. --range adds to it, or overrides.",
        ),
    ] = None

    def read(self) -> dict[str, Sequence[float] | None] | list[str] | None:
        """A `--range` takes the place of the file's range of the same name."""
        items = [item.strip() for item in self.ranges or ()]
        given = number_lists("--range", [item for item in items if "=" in item])
        if not given and self.ranges_file is None:
            return items or None
        names = [_cut(item)[0].strip() if "=" in item else item for item in items]
        stored = {} if self.ranges_file is None else load_ranges(self.ranges_file)
        return stored | {name: given.get(name) for name in names}


class Playing(NamedTuple):
    """The options that say how episodes are played."""

    deterministic: Annotated[bool, typer.Option("--deterministic/--stochastic")] = True
    max_episode_steps: TimeLimit = None
    seed: Seed = 0


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Turn each argument that is a `NamedTuple` into the options that are its fields."""

    @functools.wraps(command)
    def run(**given: Any) -> None:
        _check_outputs(given)
        _call(command, given)

    options = [each.replace(kind=each.KEYWORD_ONLY) for each in _options_of(command)]
    run.__annotations__ = {each.name: each.annotation for each in options}
    run.__signature__ = inspect.Signature(options)  # type: ignore[attr-defined]
    return run


def _options_of(group: Callable[..., Any]) -> Iterator[inspect.Parameter]:
    for each in inspect.signature(group).parameters.values():
        yield from _options_of(each.annotation) if hasattr(each.annotation, "_fields") else [each]


def _call(group: Callable[..., Any], given: dict[str, Any]) -> Any:
    arguments = {
        name: _call(each.annotation, given) if hasattr(each.annotation, "_fields") else given[name]
        for name, each in inspect.signature(group).parameters.items()
    }
    return group(**arguments)


def _check_outputs(given: dict[str, Any]) -> None:
    """No option may write a file that another one names, as it stands or as NAME=FILE."""
    inputs = []
    for name, value in given.items():
        for each in value if isinstance(value, list) else [value]:
            if name not in _OUTPUTS and isinstance(each, str | Path):
                inputs += [each, str(each).rpartition("=")[2]]
    for output in filter(None, map(given.get, _OUTPUTS)):
        for place in output.glob("unfinished-*") if output.is_dir() else [output]:
            check_is_no_input(place, inputs)


def _cut(item: str) -> tuple[str, str, str]:
    """The name of a part may hold `=`, and its value never does."""
    return item.rpartition("=") if ":" in item.partition("=")[0] else item.partition("=")


def texts(option: str, items: Iterable[str] | None) -> dict[str, str]:
    found: dict[str, str] = {}
    for item in items or ():
        name, equals, value = (part.strip() for part in _cut(item))
        if not (name and equals and value) or name in found:
            raise ValueError(f"{option} takes NAME=VALUE, once for each name, got {item!r}")
        found[name] = value
    return found


def values(option: str, items: Iterable[str] | None) -> dict[str, Any]:
    """Each value is a Python literal, `true` or `false`, or else text."""
    return {name: _literal(text) for name, text in texts(option, items).items()}


def _literal(text: str) -> object:
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return {"true": True, "false": False}.get(text.lower(), text)


def number_lists(option: str, items: Iterable[str] | None) -> dict[str, list[float]]:
    return {name: numbers(option, text) for name, text in texts(option, items).items()}


def numbers(option: str, text: str) -> list[float]:
    try:
        return [float(part) for part in text.strip("[](),").split(",")]
    except ValueError:
        raise ValueError(
            f"{option} takes a number, or several between commas, as in 0.5,1.5, got {text!r}"
        ) from None


def show_result(result: Any, as_json: bool, table: "pd.DataFrame | None" = None) -> None:
    """Print its sentences, after any table; or else its JSON alone."""
    if table is not None and not as_json:
        show(table)
    print(json.dumps(result.to_dict(), indent=1) if as_json else result)


def show(table: "pd.DataFrame") -> None:
    """Print a DataFrame as plain text: never wrapped or cut, and with no markup to escape."""
    print(table.to_string(index=False, na_rep="-", float_format="{:.5g}".format))


def show_report(report: "Report") -> None:
    """Print all of a report's summary, however long."""
    print(report._as_text(most_rows=None))
