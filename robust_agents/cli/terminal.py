"""Reading options and printing tables."""

import ast
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

Env = Annotated[str, typer.Argument(help="An id, or package.module:function that makes an env.")]
Params = Annotated[
    list[str] | None,
    typer.Option("--param", metavar="NAME=VALUE", help="Set a parameter of the env."),
]
Seed = Annotated[int, typer.Option(min=0, help="The random seed.")]
Jobs = Annotated[int, typer.Option("--jobs", "--n-jobs", help="Processes; -1 for one per core.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace earlier results.")]


def _pairs(option: str, items: Iterable[str] | None) -> Iterator[tuple[str, str]]:
    seen = set()
    for item in items or ():
        name, equals, value = (part.strip() for part in item.partition("="))
        if not (name and equals and value) or name in seen:
            raise ValueError(f"{option} takes NAME=VALUE, once for each name, got {item!r}")
        seen.add(name)
        yield name, value


def values(option: str, items: Iterable[str] | None) -> dict[str, Any]:
    """Each value is a Python literal, `true` or `false`, or else text."""
    return {name: _literal(text) for name, text in _pairs(option, items)}


def _literal(text: str) -> Any:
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


def check_free(path: Path, overwrite: bool) -> None:
    """Find out before any long work whether its result can be written."""
    if path.is_dir():
        raise ValueError(f"{path} is a folder; give the name of a file")
    if path.exists() and not overwrite:
        raise FileExistsError(f"{path} exists. Choose another name, or overwrite it.")
    path.parent.mkdir(parents=True, exist_ok=True)


def show(table: Any) -> None:
    """Print a DataFrame as plain text: never wrapped or cut, and with no markup to escape."""
    print(table.to_string(index=False, na_rep="-", float_format="{:.5g}".format))
