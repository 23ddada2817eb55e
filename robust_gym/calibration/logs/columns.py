"""The names of a log's columns, and the user's names for them."""

import re
from collections.abc import Collection, Mapping, Sequence

from robust_gym.core.checks import check_choice

TIME = "time"
MEASURED = ("position", "velocity")
COMMANDED = ("target", "torque")
KINDS = (*MEASURED, *COMMANDED)
_FORMULA_MARKS = ("=", "+", "-", "@")
_SHOWN = 30  # headers, in a message

Renames = Mapping[str, str | None]


def column(joint: str, kind: str) -> str:
    return f"{joint}.{kind}"


def plain(header: object) -> str:
    """Letter case does not count, nor which mark parts the words, nor a leading apostrophe."""
    return re.sub(r"[\s_./:#-]+", "_", str(header).lstrip("'").casefold()).strip("_")


def as_text(header: str) -> str:
    """The header, after an apostrophe if a spreadsheet would take it for a formula."""
    return f"'{header}" if header.lstrip().startswith(_FORMULA_MARKS) else header


class Columns:
    """Which header stands for each of our columns.

    Args:
        renames: The user's name for each of ours, or the other way round. None leaves one out. A
            kind, such as `position`, takes a name that holds `{joint}` or `{index}`.
        passive: The joints that need no target or torque.
        partial: A joint may have no column at all, so long as another has.
    """

    def __init__(
        self,
        joints: Sequence[str],
        renames: Renames | None,
        passive: Collection[str] = (),
        partial: bool = False,
    ) -> None:
        self.joints, self._passive, self._partial = list(joints), passive, partial
        ours = [TIME, *(column(joint, kind) for joint in joints for kind in KINDS)]
        self._given = self._ours_first(renames or {}, [*KINDS, *ours])
        self._renamed = self._spelled_out(self._given)
        taken = {plain(header) for header in self._renamed.values() if header}
        headers = {name: name for name in ours if plain(name) not in taken} | self._renamed
        self._headers = {name: header for name, header in headers.items() if header}
        self._plain = {plain(header) for header in self._headers.values()}

    @staticmethod
    def _ours_first(renames: Renames, known: list[str]) -> Renames:
        if not set(renames) <= set(known) and set(renames.values()) <= set(known):
            renames = {str(name): header for header, name in renames.items()}
        for name in renames:
            check_choice("name in columns", name, known)
        return renames

    def _spelled_out(self, renames: Renames) -> dict[str, str | None]:
        spelled: dict[str, str | None] = {}
        for kind in renames.keys() & KINDS:
            form = renames[kind]
            for index, joint in enumerate(self.joints):
                header = form and form.replace("{index}", str(index)).replace("{joint}", joint)
                spelled[column(joint, kind)] = header
        spelled |= {name: header for name, header in renames.items() if name not in KINDS}
        headers = [header for header in spelled.values() if header]
        if twice := [header for header in headers if headers.count(header) > 1]:
            raise ValueError(
                f"columns gives {twice[0]!r} for more than one column. To rename a kind for every "
                "joint, put {joint} or {index} in the name, as in position=q_{joint}."
            )
        return spelled

    def count(self, headers: Sequence[str]) -> int:
        """How many of these are wanted."""
        return sum(plain(header) in self._plain for header in headers)

    def find(self, headers: Sequence[str], source: str) -> dict[str, int]:
        """The place of each of our columns that is there. It refuses a log that lacks some."""
        plains, places = [plain(header) for header in headers], {}
        for name, header in self._headers.items():
            wanted = plain(header)
            alike = [place for place, each in enumerate(plains) if each == wanted]
            found = [place for place in alike if headers[place] == header] or alike
            if len(found) > 1:
                raise ValueError(f"{source} has {len(found)} columns for {name!r}. Keep one.")
            if found:
                places[name] = found[0]
        if lacking := self.lacking(places):
            more = f" and {len(headers) - _SHOWN} more" if len(headers) > _SHOWN else ""
            raise ValueError(
                f"{source} has {lacking}. Its columns are {list(headers[:_SHOWN])}{more}. If they "
                "go by other names, give those with `columns`, or --column in a terminal."
            )
        return places

    def lacking(self, found: Collection[str]) -> str:
        """What a log with only these columns lacks, in words."""

        there = [j for j in self.joints if any(column(j, kind) in found for kind in KINDS)]
        wanted = there if self._partial and there else self.joints

        def without(*kinds: str) -> list[str]:
            return [j for j in wanted if not any(column(j, kind) in found for kind in kinds)]

        faults = []
        met = {*found, *(name.rpartition(".")[2] for name in found)}  # a kind, by any one joint
        if unfound := [h for name, h in self._given.items() if h and name not in met]:
            faults.append(f"no column {', '.join(map(repr, unfound))}")
        if TIME not in found and not self._renamed.get(TIME):
            faults.append(f"no column {TIME!r}")
        if unmeasured := without("position"):
            faults.append(f"no JOINT.position for {', '.join(unmeasured)}")
        if undriven := [joint for joint in without(*COMMANDED) if joint not in self._passive]:
            which = "them" if undriven == unmeasured else ", ".join(undriven)
            faults.append(f"no JOINT.target or JOINT.torque for {which}")
        return ", and ".join(faults)
