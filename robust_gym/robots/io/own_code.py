"""Finding the function or the class that a name such as `scans:heights` stands for."""

import inspect
import pkgutil
import sys
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

_OUR_PREFIXES = "sensor:", "constant:"


def is_own_function(term: str) -> bool:
    return ":" in term and not term.startswith(_OUR_PREFIXES)


def find(name: str, folder: Path | None) -> Any:
    """A module in `folder` comes before one that is installed."""
    module, _, attribute = name.partition(":")
    file = None if folder is None else folder / f"{module.replace('.', '/')}.py"
    try:
        if file is not None and file.is_file():
            module = _import(file)
        return pkgutil.resolve_name(f"{module}:{attribute}")
    except (ImportError, AttributeError, ValueError) as error:
        raise ValueError(f"Cannot import {name!r}: {error}") from error


def sees_the_true_state(term: str, folder: Path | None) -> bool:
    """Is this term a `function(model, data)`, and not a `function(readings)`?"""
    signature = inspect.signature(find(term, folder))
    needed = [each for each in signature.parameters.values() if each.default is each.empty]
    if len(needed) not in (1, 2):
        raise ValueError(
            f"The term {term!r} must take (readings) or (model, data), got {signature}"
        )
    return len(needed) == 2 or needed[0].kind == needed[0].VAR_POSITIONAL


def _import(file: Path) -> str:
    """Under a name of its own, as two robots may each have a `terms.py`."""
    name = f"robust_gym_own_{abs(hash(file))}"
    loader = SourceFileLoader(name, str(file))
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(file)
    sys.path.insert(0, str(file.parent))  # for its own imports
    try:
        loader.exec_module(module)
    finally:
        sys.path.remove(str(file.parent))
    return name
