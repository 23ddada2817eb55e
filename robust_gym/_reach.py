"""What a user's controller or env holds on to: its random generators, and its memory."""

import gc
import random
import sys
import sysconfig
import types
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from numbers import Number

import numpy as np
from gymnasium import spaces

MOST_OBJECTS = 100_000
LARGE_ARRAY = 1_000_000  # bytes
_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_CODE = (types.FunctionType, types.ModuleType, type)
_VALUES = (Number, str, bytes, np.generic, type(None))
_CONTAINERS = (tuple, list, dict, set, frozenset, types.MethodType, types.BuiltinFunctionType)


def reachable(roots: Iterable[object]) -> list[object]:
    """The roots and all that they hold, with the variables that the user's own code names."""
    found: dict[int, object] = {}
    waiting = list(roots)
    while waiting and len(found) < MOST_OBJECTS:
        thing = waiting.pop()
        if id(thing) not in found:
            found[id(thing)] = thing
            waiting += _held_by(thing)
    return list(found.values())


def _held_by(thing: object) -> list[object]:
    if isinstance(thing, _VALUES) or is_generator(thing):
        return []
    if isinstance(thing, spaces.Space):
        return [thing.np_random, *vars(thing).values()]  # the first is made on demand
    if isinstance(thing, types.FunctionType):
        own = [value for cell in thing.__closure__ or () for value in gc.get_referents(cell)]
        own += [thing.__defaults__, thing.__kwdefaults__, vars(thing)]
        names = _names_in(thing.__code__) if _is_the_users(thing.__module__) else []
        return own + [thing.__globals__[name] for name in names if name in thing.__globals__]
    if isinstance(thing, type | types.ModuleType):
        is_class = isinstance(thing, type)
        if not _is_the_users(thing.__module__ if is_class else thing.__name__):
            return []
        members = [value for name, value in vars(thing).items() if not name.startswith("__")]
        if isinstance(thing, type):
            members += [vars(thing).get("__call__"), *thing.__bases__]
        return members
    attributes = getattr(thing, "__dict__", None)
    held = [each for each in gc.get_referents(thing) if each is not attributes]
    return [*held, attributes]


def _names_in(code: types.CodeType) -> list[str]:
    inner = [each for each in code.co_consts if isinstance(each, types.CodeType)]
    return [*code.co_names, *(name for each in inner for name in _names_in(each))]


def _is_the_users(module_name: str | None) -> bool:
    module = sys.modules.get(module_name or "")
    if module is None or module_name == "__main__":
        return True
    path = vars(module).get("__file__")
    is_ours = str(module_name).startswith(("robust_gym", "robust_agents"))
    return bool(path) and not str(path).startswith(_LIBRARIES) and not is_ours


def is_generator(thing: object) -> bool:
    if isinstance(thing, np.random.Generator | np.random.RandomState | random.Random):
        return not isinstance(thing, random.SystemRandom)
    return "torch" in sys.modules and isinstance(thing, sys.modules["torch"].Generator)


def own_generators(things: Iterable[object]) -> list[object]:
    """Those that `seed_globals` does not reach."""
    shared = {id(np.random.random.__self__), id(random.random.__self__)}  # type: ignore[attr-defined]
    if torch := sys.modules.get("torch"):
        shared.add(id(torch.default_generator))
    return [thing for thing in things if is_generator(thing) and id(thing) not in shared]


def reseed(generators: Sequence[object], seed: int, purpose: int) -> None:
    """Give each a stream of its own, in place."""
    if not generators:
        return
    seeds = np.random.SeedSequence([seed, purpose]).generate_state(len(generators)).tolist()
    for generator, own in zip(generators, seeds, strict=True):
        if isinstance(generator, np.random.Generator):
            generator.bit_generator.state = type(generator.bit_generator)(own).state
        elif isinstance(generator, np.random.RandomState | random.Random):
            generator.seed(own)
        else:
            generator.manual_seed(own)  # type: ignore[attr-defined]


@contextmanager
def restoring(generators: Sequence[object]) -> Iterator[None]:
    """Afterwards, put each generator back as it was."""
    states = states_of(generators)
    try:
        yield
    finally:
        restore(generators, states)


def states_of(generators: Sequence[object]) -> list[object]:
    return [_state_of(generator) for generator in generators]


def restore(generators: Sequence[object], states: Sequence[object]) -> None:
    for generator, state in zip(generators, states, strict=True):
        if isinstance(generator, np.random.Generator):
            generator.bit_generator.state = state  # type: ignore[assignment]
        elif isinstance(generator, random.Random):
            generator.setstate(state)  # type: ignore[arg-type]
        else:
            generator.set_state(state)  # type: ignore[attr-defined]


def _state_of(generator: object) -> object:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    if isinstance(generator, random.Random):
        return generator.getstate()
    return generator.get_state()  # type: ignore[attr-defined]


class Snapshot:
    """What some objects hold at one moment, apart from the state of their generators.

    Attributes:
        is_whole: They hold only plain data, so no change can hide from `has_changed`.
    """

    def __init__(self, roots: Sequence[object]) -> None:
        self._roots = roots
        self._things = reachable(roots)  # kept alive, so that their ids stay theirs
        self._marks = [_mark(thing) for thing in self._things]
        self.is_whole = len(self._things) < MOST_OBJECTS and all(map(_is_plain, self._things))

    def has_changed(self) -> bool:
        return [_mark(thing) for thing in reachable(self._roots)] != self._marks


def _mark(thing: object) -> object:
    if isinstance(thing, np.ndarray) and _is_plain(thing):
        return zlib.crc32(thing.tobytes())
    if (torch := sys.modules.get("torch")) and isinstance(thing, torch.Tensor):
        # Torch counts the changes made in place, except to a tensor made in inference mode.
        return repr(thing.tolist()) if thing.is_inference() else (id(thing), thing._version)
    if isinstance(thing, dict):
        return [*map(id, thing), *map(id, thing.values())]
    if isinstance(thing, list | set):
        return [*map(id, thing)]
    if isinstance(thing, types.FunctionType):
        return [*map(id, _held_by(thing))]
    return id(thing)


def _is_plain(thing: object) -> bool:
    if isinstance(thing, np.ndarray):
        return thing.nbytes <= LARGE_ARRAY and thing.dtype != object
    if isinstance(thing, (*_VALUES, *_CONTAINERS, *_CODE, np.dtype, spaces.Space)):
        return True
    kinds = type(thing).__mro__[:-1]
    return is_generator(thing) or all(_is_the_users(kind.__module__) for kind in kinds)
