"""The pieces of a robot or a signal that `name:part` picks out."""

import difflib
from dataclasses import dataclass

SHORT_LIST = 20


@dataclass(frozen=True)
class Parts:
    """Bodies, motors, dimensions or the like. Each answers to its index, and to any name.

    Attributes:
        kind: What one is called.
        count: How many there are.
        names: None at all, or one for each; `""` where it has none.
        idle: The indices of those on which the parameter has nothing to act.
    """

    kind: str
    count: int
    names: tuple[str, ...] = ()
    idle: frozenset[int] = frozenset()

    def find(self, parameter: str, label: str) -> int:
        """The index of the one part that `label` fits."""
        found = self._fitting(label)
        if len(found) == 1:
            return found[0]
        asked = f"{parameter}:{label}"
        if found:
            options = " or ".join(f"{parameter}:{self.label(index)}" for index in found)
            raise ValueError(f"{asked!r} fits more than one {self.kind}. Write {options}.")
        if label.removeprefix("-").isdecimal():
            raise ValueError(
                f"{asked!r} is out of range: the index of a {self.kind} goes from 0 to "
                f"{self.count - 1}"
            )
        raise ValueError(f"{asked!r} names no {self.kind}. {self._suggest(label)}")

    def label(self, index: int) -> str:
        """What to call a part: its name, or its index if that name would not tell it apart."""
        label = self.names[index] if self.names else ""
        if not label or len(self._fitting(label)) > 1:
            label = str(index)
        while label in self.names and len(self._fitting(label)) > 1:  # another part has that name
            label = f"0{label}"
        return label

    def labels(self) -> list[str]:
        """Those of the parts that are not idle."""
        return [self.label(index) for index in range(self.count) if index not in self.idle]

    def _fitting(self, label: str) -> list[int]:
        found = {index for index, name in enumerate(self.names) if name and name == label}
        if label.isdecimal() and int(label) < self.count:
            found.add(int(label))
        return sorted(found)

    def _suggest(self, label: str) -> str:
        if not self.names:
            return f"Give an index from 0 to {self.count - 1}."
        labels = self.labels()
        if len(labels) <= SHORT_LIST:
            return f"Valid: {', '.join(labels)}."
        nearest = difflib.get_close_matches(label, labels, n=5, cutoff=0)
        return f"The nearest of {len(labels)}: {', '.join(nearest)}."
