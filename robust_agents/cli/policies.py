"""The policies that a command line names: zips, networks, and importable controllers."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, NamedTuple

import typer

from robust_agents._names import instance, resolve
from robust_gym.core.expressions import Imported, called, imported

_ANY = (
    "An ONNX file, a zip or TorchScript file that you trust, module:function or module:Class. "
    "A robot has its own by default."
)
PolicyName = Annotated[str | None, typer.Argument(help=_ANY)]
Policies = Annotated[
    list[str] | None, typer.Argument(help=f"{_ANY} NAME=POLICY, repeated, gives a policy's runs.")
]
AgentClass = Annotated[
    str | None, typer.Option(help="package:Class, if neither we nor SB3 saved it.")
]
Statistics = Annotated[
    list[Path] | None, typer.Option(help="Saved statistics: one file, one for each zip, or none.")
]
Stack = Annotated[int | None, typer.Option(min=1, help="The frames of the model's VecFrameStack.")]
ChannelsOrder = Annotated[str | None, typer.Option(help="That VecFrameStack's: first or last.")]
HistorySteps = Annotated[int | None, typer.Option(min=0, help="The steps of the model's History.")]

_IMPORTABLE = re.compile(r"[^\W\d][\w.]*:[^\W\d][\w.]*")


class Loader(NamedTuple):
    """The options that say how to open a zip."""

    vec_normalize: Statistics = None
    n_stack: Stack = None
    channels_order: ChannelsOrder = None
    history: HistorySteps = None
    agent: AgentClass = None

    def load(self, models: list[str]) -> dict[str, list[object]]:
        """Each policy's runs, by its name."""
        from robust_gym.policies.files import load_policy

        named = [name_and_source(text) for text in models]
        zips = sum(not (is_controller(source) or is_network(source)) for _, source in named)
        given: Sequence[Path | None] = self.vec_normalize or [None]
        if len(given) not in (1, zips):
            raise ValueError(f"Give --vec-normalize once, or once for each of the {zips} zips")
        if not zips and any(self):
            raise ValueError("--vec-normalize, --n-stack, --history and --agent are for zips alone")
        statistics = iter([*given] * zips if len(given) == 1 else given)
        policies: dict[str, list[object]] = {}
        found: object
        for name, source in named:
            if is_controller(source):
                is_class = isinstance(resolve(source), type)
                found = Imported(instance(source), called(source) if is_class else imported(source))
            elif is_network(source):
                found = load_policy(source)
            else:
                found = self._zip(source, next(statistics))
            policies.setdefault(name, []).append(found)
        return policies

    def _zip(self, path: str, statistics: Path | None) -> object:
        import robust_agents

        is_declined = statistics is not None and str(statistics).lower() == "none"
        return robust_agents.Policy.load(
            path,
            False if is_declined else statistics,
            self.n_stack,
            agent=self.agent,
            channels_order=self.channels_order,
            history=self.history,
        )


def is_controller(source: str) -> bool:
    is_a_file = source.endswith(".zip") or Path(source).is_file() or Path(f"{source}.zip").is_file()
    return bool(_IMPORTABLE.fullmatch(source)) and not is_a_file


def is_network(source: str) -> bool:
    """Is it an ONNX or a TorchScript file?"""
    from robust_gym.policies.files import is_network_file

    return is_network_file(source) and not is_controller(source)


def name_and_source(text: str) -> tuple[str, str]:
    """Either side may hold `=`, so the source is the longest ending that is a file."""
    cuts = [index for index, letter in enumerate(text) if letter == "=" and index]
    if not cuts or Path(text).is_file():
        return text.removesuffix(".zip"), text
    cut = next((index for index in cuts if Path(text[index + 1 :]).is_file()), cuts[-1])
    return text[:cut], text[cut + 1 :]
