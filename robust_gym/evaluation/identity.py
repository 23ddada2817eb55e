"""Telling whether a policy or an env is the one that some stored results came from."""

import functools
import hashlib
import inspect
import pickle
import sysconfig
import types
from collections.abc import Iterator, Mapping
from numbers import Number
from typing import Any, NamedTuple

import gymnasium as gym
import joblib
import numpy as np

from robust_gym._layers import layers
from robust_gym.evaluation.envs import EnvMaker
from robust_gym.perturbations.access import get_params
from robust_gym.perturbations.physics import holds_a_mujoco_model
from robust_gym.perturbations.world import worlds_of

MOST_OBJECTS = 100_000
_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_PLAIN = (Number, str, bytes, np.ndarray, np.generic, type(None))


class Identity(NamedTuple):
    """Two digests.

    Attributes:
        code: Of weights, and of all the user's code that can be reached. If it differs, so do they.
        data: Of the values that this code can read, or None if some cannot be read. These are gains
            and tables, but also counters and a controller's memory, so a difference proves nothing.
    """

    code: str
    data: str | None


def identify(*things: Any) -> Identity:
    reader = _Reader()
    waiting = list(things)
    while waiting and len(reader.seen) < MOST_OBJECTS:
        waiting += reader.read(waiting.pop())
    data = _digest(reader.data) if reader.is_complete and not waiting else None
    return Identity(_digest(sorted(reader.code)), data)


def identify_env(make: EnvMaker, env: gym.Env) -> Identity:
    """`env` is one that `make` has made, and that has not been reset."""
    simulator: Any = env.unwrapped
    constants = {k: v for k, v in vars(simulator).items() if isinstance(v, _PLAIN)}
    model = pickle.dumps(simulator.model) if holds_a_mujoco_model(simulator) else None
    own = [world.custom for world in worlds_of(env)]
    return identify(make.source, *map(type, layers(env)), own, get_params(env), constants, model)


class _Reader:
    def __init__(self) -> None:
        self.code: set[str] = set()
        self.data: list[str] = []
        self.seen: dict[int, Any] = {}  # holding them keeps their ids apart
        self.is_complete = True

    def read(self, thing: Any) -> list[Any]:
        """Take in one object, and return those that it leads to."""
        if isinstance(thing, _PLAIN):
            self.data.append(joblib.hash(thing) if isinstance(thing, np.ndarray) else repr(thing))
            return []
        if id(thing) in self.seen:
            return []
        self.seen[id(thing)] = thing
        match thing:
            case types.FunctionType() | type() | types.ModuleType() if _is_installed(thing):
                self.data.append(thing.__name__)
                return _captured(thing) if isinstance(thing, types.FunctionType) else []
            case types.FunctionType():
                return self._read_function(thing)
            case type():
                members = [v for k, v in vars(thing).items() if k in _CALLED or k[:2] != "__"]
                return [*thing.__bases__, *members]
            case types.MethodType():
                return [thing.__func__, thing.__self__]
            case staticmethod() | classmethod():
                return [thing.__func__]
            case property():
                return [thing.fget]
            case functools.partial():
                return [thing.func, thing.args, thing.keywords]
            case gym.Space():  # its generator moves with every sample
                return [repr(thing)]
            case Mapping():
                return [*thing.keys(), *thing.values()]
            case list() | tuple():
                return list(thing)
            case set() | frozenset():
                return sorted(thing, key=repr)
            case types.ModuleType() | types.BuiltinFunctionType() | types.MemberDescriptorType():
                return [thing.__name__]
        return self._read_object(thing)

    def _read_function(self, function: types.FunctionType) -> list[Any]:
        names: list[str] = []
        for code in _with_inner(function.__code__):
            constants = [_stable(c) for c in code.co_consts if not inspect.iscode(c)]
            self.code.add(repr((code.co_code, code.co_names, constants)))
            names += code.co_names
        found = [function.__globals__[name] for name in names if name in function.__globals__]
        modules = [vars(m) for m in found if inspect.ismodule(m) and not _is_installed(m)]
        attributes = [module[name] for module in modules for name in names if name in module]
        return [*_captured(function), *found, *attributes]

    def _read_object(self, thing: Any) -> list[Any]:
        for method in "get_parameters", "state_dict":
            if callable(getattr(type(thing), method, None)):
                self.code.add(joblib.hash(_arrays(getattr(thing, method)())))
                return [type(thing), _settings(thing)]
        if hasattr(thing, "__dict__") and vars(thing):
            return [type(thing), vars(thing)]
        try:
            self.data.append(joblib.hash(_arrays(thing)))
        except (TypeError, ValueError, RuntimeError, pickle.PicklingError):
            self.is_complete = False
        return [type(thing)]


_CALLED = ("__init__", "__call__", "__post_init__")
_CHANGING = ("training", "start_time")
_INSIDE_A_POLICY = ("model", "vec_normalize")


def _settings(thing: Any) -> dict[str, Any]:
    """What decides how a model acts, beside its weights. A library's has much that does not."""
    fields = {k: v for k, v in getattr(thing, "__dict__", {}).items() if k not in _CHANGING}
    if not (_is_installed(type(thing)) or hasattr(thing, "_excluded_save_params")):
        return fields
    inner = {name: _settings(fields[name]) for name in _INSIDE_A_POLICY if name in fields}
    return inner | {
        k: v for k, v in fields.items() if isinstance(v, Number | str) or k == "_frames"
    }


def _is_installed(thing: Any) -> bool:
    """Is it a library's, or ours? Their versions are in the report."""
    module = inspect.getmodule(thing)
    name = getattr(module, "__name__", "__main__")
    if name.startswith(("robust_gym", "robust_agents")):
        return True
    path = getattr(module, "__file__", None)
    return name != "__main__" and (path is None or path.startswith(_INSTALLED))


def _captured(function: types.FunctionType) -> list[Any]:
    cells = [cell for cell in function.__closure__ or () if cell != types.CellType()]
    return [function.__defaults__, function.__kwdefaults__, *(c.cell_contents for c in cells)]


def _with_inner(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in filter(inspect.iscode, code.co_consts):
        yield from _with_inner(constant)


def _stable(constant: Any) -> Any:
    """A set's order changes from one process to the next."""
    return sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant


def _digest(texts: list[str]) -> str:
    return hashlib.sha256(repr(texts).encode()).hexdigest()[:24]


def _arrays(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _arrays(item) for key, item in value.items()}
    return value.detach().cpu().numpy().tobytes() if hasattr(value, "detach") else value


def name_of(policy: Any) -> str:
    policy = getattr(policy, "model", policy)
    return getattr(policy, "__name__", type(policy).__name__).strip("<>")


def fingerprint(policy: Any) -> str:
    """What a format 1 sweep knew of a policy: a model's weights, or a function's own code."""
    if hasattr(policy, "get_parameters"):
        content = _arrays(policy.get_parameters())
    elif code := getattr(policy, "__code__", None):
        content = code.co_code, code.co_names, [c for c in code.co_consts if not inspect.iscode(c)]
    else:
        content = getattr(policy, "policy", None)
    return f"{name_of(policy)}:{joblib.hash(content)}"
