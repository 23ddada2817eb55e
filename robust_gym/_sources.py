"""The Python that makes a policy or an env again, for a page to show."""

import inspect
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypeVar
from weakref import finalize

Thing = TypeVar("Thing")
_OURS = ("robust_gym.", "robust_agents.")


class Expression(NamedTuple):
    """If it `is_the_users`, the expression names a variable that only their own program has."""

    expression: str
    imports: tuple[str, ...] = ()
    is_the_users: bool = False


_made: dict[int, Expression] = {}


def made_by(thing: Thing, function: str, *args: object, **kwargs: object) -> Thing:
    """Note that `function`, as `package.module:name`, gave this from these arguments."""
    given = [*args, *kwargs.values()]
    if not all(isinstance(each, str | os.PathLike | int | float | None) for each in given):
        return thing
    texts = [_literal(each) for each in args]
    texts += [f"{key}={_literal(each)}" for key, each in kwargs.items() if each is not None]
    name, imports, _ = _imported(function)
    return _noted(thing, Expression(f"{name}({', '.join(texts)})", imports))


def imported_as(thing: Thing, path: str) -> Thing:
    return _noted(thing, _imported(path))


def written_as(thing: Thing, file: Path) -> Thing:
    """Note that the path of its file goes wherever it does."""
    return _noted(thing, Expression(_literal(file)))


def part_of(thing: Thing, owner: object, attribute: str) -> Thing:
    """Note that it is this attribute of something whose making was noted."""
    whole = _made[id(owner)]
    return _noted(thing, whole._replace(expression=f"{whole.expression}.{attribute}"))


def _imported(path: str) -> Expression:
    module, _, name = path.partition(":")
    return Expression(f"{module}.{name}", (f"import {module}",))  # two modules may use one name


def _noted(thing: Thing, source: Expression) -> Thing:
    with suppress(TypeError):  # it has slots, so its end cannot be watched
        finalize(thing, _made.pop, id(thing), None)
        _made[id(thing)] = source
    return thing


def _literal(value: object) -> str:
    """A path is given from the working folder if it lies there, so that the page can travel."""
    if not isinstance(value, os.PathLike):
        return repr(value)
    path = Path(value).absolute()
    return repr(str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path))


def source_of(thing: object, placeholder: str) -> Expression:
    if isinstance(thing, str | os.PathLike):
        return Expression(_literal(thing))
    if id(thing) in _made:
        return _made[id(thing)]
    if inspect.isfunction(thing) or inspect.isclass(thing):
        module, name = thing.__module__, thing.__name__
        if module != "__main__" and vars(sys.modules.get(module, sys)).get(name) is thing:
            return _imported(f"{module}:{name}")
    return Expression(next(_names_of(thing), placeholder), is_the_users=True)


def _names_of(thing: object) -> Iterator[str]:
    """In the code that called us."""
    frame = inspect.currentframe()
    while frame and str(frame.f_globals.get("__name__")).startswith(_OURS):
        frame = frame.f_back
    variables = {**frame.f_globals, **frame.f_locals} if frame else {}
    variables = {
        name: value for name, value in variables.items() if not name.startswith(("_", "@"))
    }
    yield from (name for name, value in variables.items() if value is thing)
    for name, value in variables.items():
        items = value.items() if isinstance(value, dict) else ()  # other mappings may read files
        if isinstance(value, list | tuple):
            items = enumerate(value)  # type: ignore[assignment]
        yield from (f"{name}[{key!r}]" for key, each in items if each is thing)
