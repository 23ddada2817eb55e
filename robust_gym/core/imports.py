"""Importing on demand: optional dependencies, and public names that load on first use."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from gymnasium.error import DependencyNotInstalled


class MissingExtraError(DependencyNotInstalled, ImportError):
    """Either kind of handler catches it."""


@contextmanager
def needs_extra(extra: str, user: str) -> Iterator[None]:
    """Turn a failed import into the command that fixes it."""
    try:
        yield
    except (ImportError, DependencyNotInstalled) as error:
        message = f'{user} needs the {extra} extra: pip install "robust-gym[{extra}]"'
        raise MissingExtraError(message) from error


def lazy_getattr(package: str, homes: dict[str, str]) -> Callable[[str], Any]:
    """Make a module `__getattr__`. `homes` maps each name to the submodule that defines it.

    A name that is its own home stands for that submodule.
    """

    def load(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        home = import_module(f"{package}.{homes[name]}")
        return home if homes[name] == name else getattr(home, name)

    return load
