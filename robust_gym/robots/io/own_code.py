"""Finding the function that a term such as `scans:heights` names."""

import pkgutil
import sys
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType

from numpy.typing import ArrayLike


def find_function(term: str, folder: Path | None) -> Callable[..., ArrayLike]:
    """A module in `folder` comes before one that is installed."""
    module, _, function = term.partition(":")
    file = None if folder is None else folder / f"{module.replace('.', '/')}.py"
    if file is not None and file.is_file():
        module = _import(file)
    return pkgutil.resolve_name(f"{module}:{function}")


def _import(file: Path) -> str:
    """Under a name of its own, as two robots may each have a `terms.py`."""
    name = f"robust_gym_terms_{abs(hash(file))}"
    loader = SourceFileLoader(name, str(file))
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(file)
    sys.path.insert(0, str(file.parent))  # for its own imports
    try:
        loader.exec_module(module)
    finally:
        sys.path.remove(str(file.parent))
    return name
