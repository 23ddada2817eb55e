"""The code that a name in a file or on a command line stands for. Nothing here loads torch."""

import pkgutil
from typing import Any


def resolve(path: str) -> Any:
    """Import `package.module:name`."""
    try:
        return pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise ValueError(f"Cannot import {path!r}: {error}") from error


def env_source(name: str) -> Any:
    """An id as it stands, or the function that `package.module:function` names."""
    module, _, tail = name.rpartition(":")
    if module and tail.isidentifier():
        return resolve(name)
    if module:
        resolve(f"{module}:")
    return name
