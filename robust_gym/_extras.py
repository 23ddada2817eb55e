"""Optional dependencies."""

from collections.abc import Iterator
from contextlib import contextmanager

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
