"""The parameters of one environment, and the names that reach them and their parts."""

from collections.abc import Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from robust_gym.core.checks import NON_NEGATIVE, Range, check_choice
from robust_gym.parameters.param import Knob

Values = Mapping[str, Any]


class Place(NamedTuple):
    """What a name stands for. A part has several names, and one place."""

    whole: str
    part: int | None


class Level(NamedTuple):
    """A parameter's value, and those of its parts that are shifted, by index."""

    whole: Any
    parts: dict[int, float]


Levels = Mapping[str, Level]  # of the parameters that are shifted, and no others


class Knobs(dict[str, Knob]):
    """The whole parameters, by name."""

    hint = " robust_gym.Perturb(env, params=...) adds your own."

    def locate(self, name: str) -> Place:
        if name in self:
            return Place(name, None)
        whole, _, label = str(name).partition(":")
        try:
            parts = self[check_choice("parameter", whole, self)].parts
        except ValueError as error:
            raise ValueError(f"{error}{self.hint}") from None
        if parts is None:
            divisible = ", ".join(name for name, knob in self.items() if knob.parts) or "none"
            raise ValueError(f"{name!r}: {whole} has no parts here. These have: {divisible}.")
        return Place(whole, parts.find(whole, label))

    def among(self, given: Mapping[Any, Any] | None) -> dict[str, Any]:
        """The entries whose key names a parameter, or some part of one that has parts."""

        def is_ours(key: object) -> bool:
            whole = self.get(str(key).partition(":")[0])
            return key in self or bool(whole and whole.parts)

        return {key: value for key, value in (given or {}).items() if is_ours(key)}

    def is_shared(self, pattern: str) -> bool:
        """Can this pattern take one value, for all the parts that fit it?"""
        return False

    def describe(self, name: str) -> Knob:
        """The knob of a parameter or of a part."""
        whole, part = self.locate(name)
        knob = self[whole]
        if part is not None and knob.own:
            return replace(knob, nominal=knob.own[part])
        if part is None or isinstance(knob.domain, Range):
            return knob
        return replace(knob, domain=NON_NEGATIVE)  # a part's noise is one number

    def check(self, values: Values) -> dict[str, Any]:
        """Return `values` as plain data, or raise for the first unknown name or bad value."""
        names: dict[Place, str] = {}
        for name in values:
            if (first := names.setdefault(self.locate(name), name)) != name:
                raise ValueError(f"{first!r} and {name!r} are the same part. Keep one.")
        return {name: self.describe(name).domain.check(name, values[name]) for name in values}

    def matching(self, pattern: str) -> list[str]:
        """The names that fit an `fnmatch` pattern. A name as it stands fits itself alone."""
        try:
            self.locate(pattern)
        except ValueError:
            if not set(pattern) & set("*?["):
                raise
        else:
            return [pattern]
        head = pattern.partition(":")[0]
        names = [name for name in self if fnmatchcase(name, pattern)]
        for whole, knob in self.items():
            if knob.parts and (fnmatchcase(whole, head) or "*" in head):
                candidates = (f"{whole}:{label}" for label in knob.parts.labels())
                names += [name for name in candidates if fnmatchcase(name, pattern)]
        if not names:
            raise ValueError(
                f"The pattern {pattern!r} matches nothing. The parameters are {', '.join(self)}; "
                "`robust-gym envs ID --parts` lists their parts."
            )
        return names

    def levels(self, values: Values) -> Levels:
        """Gather the parts of each parameter, and leave out whatever is unshifted."""
        levels: dict[str, Level] = {}
        for name, value in values.items():
            whole, part = (name, None) if name in self else self.locate(name)
            nominal = self[whole].nominal
            is_set_outright = part is not None and bool(self[whole].own)
            if value == nominal and not is_set_outright:
                continue
            if part is None:
                levels[whole] = Level(value, levels[whole].parts if whole in levels else {})
            else:
                levels.setdefault(whole, Level(nominal, {})).parts[part] = value
        return levels
