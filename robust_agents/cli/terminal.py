"""Reading options and printing tables."""

import ast
import functools
import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from robust_gym import load_ranges

if TYPE_CHECKING:
    import pandas as pd

    from robust_gym.evaluation.report.report import Report
Env = Annotated[
    str,
    typer.Argument(
        help="An id, package.module:function that makes an env, a robot's file, or quadruped."
    ),
]
Agent = Annotated[str, typer.Argument(help="One of ours, one of SB3's, or package:Class.")]
Steps = Annotated[int, typer.Option(min=1, help="Env steps to train for.")]
SettingTexts = Annotated[
    list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="An argument of the agent.")
]
ParamTexts = Annotated[
    list[str] | None,
    typer.Option("--param", metavar="NAME=VALUE", help="Set a parameter of the env."),
]
RangeTexts = Annotated[
    list[str] | None,
    typer.Option(
        "--range",
        metavar="NAME=LOW,HIGH",
        help="A parameter or pattern, with its ends or else its usual ones. By default, all.",
    ),
]
RangesFile = Annotated[
    Path | None,
    typer.Option(
        "--ranges", metavar="FILE", help="A TOML file of ranges. --range adds to it, or overrides."
    ),
]
RequireTexts = Annotated[
    list[str] | None,
    typer.Option(metavar='"COLUMN OP NUMBER"', help="What each episode must meet; <=, >= or ==."),
]
Seed = Annotated[int, typer.Option(min=0, help="The random seed.")]
Processes = Annotated[
    int, typer.Option("--jobs", "--n-jobs", help="Processes; -1 for one per core.")
]
Workers = Annotated[
    int | None,
    typer.Option(
        "--jobs", "--n-jobs", help="Cores to use; -1 for all. By default 1, or all for a robot."
    ),
]
Deterministic = Annotated[bool, typer.Option("--deterministic/--stochastic")]
TimeLimit = Annotated[int | None, typer.Option(help="A time limit for each episode.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace earlier results.")]


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Turn each argument that is a `NamedTuple` into the options that are its fields."""
    signature = inspect.signature(command)
    groups = {
        name: each.annotation
        for name, each in signature.parameters.items()
        if hasattr(each.annotation, "_fields")
    }

    @functools.wraps(command)
    def run(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(*(given.pop(field) for field in group._fields))
        command(**given)

    options = [each for name, each in signature.parameters.items() if name not in groups]
    for group in groups.values():
        options += inspect.signature(group).parameters.values()
    run.__annotations__ = {each.name: each.annotation for each in options}
    run.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [each.replace(kind=each.KEYWORD_ONLY) for each in options]
    )
    return run


def _pairs(option: str, items: Iterable[str] | None) -> Iterator[tuple[str, str]]:
    seen = set()
    for item in items or ():
        name, equals, value = (part.strip() for part in _cut(item))
        if not (name and equals and value) or name in seen:
            raise ValueError(f"{option} takes NAME=VALUE, once for each name, got {item!r}")
        seen.add(name)
        yield name, value


def _cut(item: str) -> tuple[str, str, str]:
    """The name of a part may hold `=`, and its value never does."""
    return item.rpartition("=") if ":" in item.partition("=")[0] else item.partition("=")


def texts(option: str, items: Iterable[str] | None) -> dict[str, str]:
    return dict(_pairs(option, items))


def values(option: str, items: Iterable[str] | None) -> dict[str, Any]:
    """Each value is a Python literal, `true` or `false`, or else text."""
    return {name: _literal(text) for name, text in _pairs(option, items)}


def _literal(text: str) -> object:
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return {"true": True, "false": False}.get(text.lower(), text)


def number_lists(option: str, items: Iterable[str] | None) -> dict[str, list[float]]:
    lists = {}
    for name, text in _pairs(option, items):
        try:
            lists[name] = [float(part) for part in text.strip("[](),").split(",")]
        except ValueError:
            raise ValueError(
                f"{option} takes numbers between commas, such as {name}=0.5,1.5, got {text!r}"
            ) from None
    return lists


def ranges(
    items: Iterable[str] | None, file: Path | None = None
) -> dict[str, Sequence[float] | None] | list[str] | None:
    """An item is a name or a pattern, with its ends or else for its usual range.

    It takes the place of the file's range of the same name.
    """
    items = [item.strip() for item in items or ()]
    given = number_lists("--range", [item for item in items if "=" in item])
    if not given and file is None:
        return items or None
    names = [_cut(item)[0].strip() if "=" in item else item for item in items]
    stored = {} if file is None else load_ranges(file)
    return stored | {name: given.get(name) for name in names}


def show(table: "pd.DataFrame") -> None:
    """Print a DataFrame as plain text: never wrapped or cut, and with no markup to escape."""
    print(table.to_string(index=False, na_rep="-", float_format="{:.5g}".format))


def show_report(report: "Report") -> None:
    """Print all of a report's summary, however long."""
    print(report._as_text(most_rows=None))
