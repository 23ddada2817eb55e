"""Python that makes a policy or an env again, for a page to show."""

import inspect
import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple


class Expression(NamedTuple):
    """Some code, and the module that it needs. Whatever a loader makes has one as `made_by`."""

    code: str
    module: str = "robust_gym"


@dataclass(frozen=True)
class Imported:
    """A policy that a command line names as `module:name`. It goes wherever a policy does."""

    policy: object
    made_by: Expression | None


def imported(path: str) -> Expression:
    """The thing that `package.module:name` names."""
    module, _, name = path.partition(":")
    return Expression(f"{module}.{name}", module)  # in full, as two modules may use one name


def called(function: str, *args: object, **kwargs: object) -> Expression | None:
    """A call of `package.module:name`, unless it has an argument that cannot be written."""
    given = *args, *kwargs.values()
    if not all(isinstance(each, str | os.PathLike | int | float | None) for each in given):
        return None
    texts = [literal(each).code for each in args]
    texts += [f"{key}={literal(each).code}" for key, each in kwargs.items() if each is not None]
    name, module = imported(function)
    return Expression(f"{name}({', '.join(texts)})", module)


def literal(value: object) -> Expression:
    """A path is given from the working folder if it lies there, so that the page can travel."""
    if isinstance(value, os.PathLike):
        path = Path(value).absolute()
        value = str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
    return Expression(repr(value))


def expression_of(thing: object) -> Expression | None:
    """None for something that only the user's own program can make."""
    if isinstance(thing, str | os.PathLike):
        return literal(thing)
    if inspect.isfunction(thing) or inspect.isclass(thing):
        module, name = thing.__module__, thing.__name__
        is_importable = getattr(sys.modules.get(module), name, None) is thing
        return imported(f"{module}:{name}") if is_importable and module != "__main__" else None
    made_by = inspect.getattr_static(thing, "made_by", None)
    return made_by if isinstance(made_by, Expression) else None
