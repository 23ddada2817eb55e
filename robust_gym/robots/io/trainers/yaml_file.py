"""A YAML file as plain data. Nothing that a tag names is imported or run."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import yaml

from robust_gym.robots.io.validation import check_size

MOST_VALUES, MOST_DEPTH, MOST_LETTERS = 20_000, 32, 1_000  # a large Isaac Lab run has 7,000 values
_PYTHON = "tag:yaml.org,2002:python/"


@dataclass(frozen=True)
class Tagged:
    """Stands for an object that a YAML tag would have built. No key takes one as its value."""

    tag: str

    def __repr__(self) -> str:
        return self.tag.replace(_PYTHON, "!!python/")


class _Loader(yaml.SafeLoader):
    def construct_tagged(self, tag: str, node: yaml.Node) -> object:
        if isinstance(node, yaml.SequenceNode):
            if tag == f"{_PYTHON}tuple":
                return self.construct_sequence(node, deep=True)
            if tag == f"{_PYTHON}object/apply:builtins.slice" and len(node.value) == 3:
                return slice(*self.construct_sequence(node, deep=True))
        return Tagged(tag)

    def construct_table(self, node: yaml.Node) -> object:
        """Trainers' parsers disagree on which of two equal keys counts."""
        if not isinstance(node, yaml.MappingNode):
            raise ValueError(f"The !!map at line {node.start_mark.line + 1} is not a table")
        seen = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise ValueError(f"The key at line {key.start_mark.line + 1} is not a name")
            if key.value in seen:
                raise ValueError(f"The key {key.value!r} is given twice")
            seen.add(key.value)
        return self.construct_mapping(node, deep=True)


_Loader.add_multi_constructor("", _Loader.construct_tagged)
_Loader.add_constructor("tag:yaml.org,2002:map", _Loader.construct_table)


def read_yaml(path: Path) -> dict[str, object]:
    """The file's table, or an empty one if it holds something else."""
    check_size(path)
    contents = path.read_bytes()
    try:
        _check_limits(yaml.parse(contents, _Loader))
        data = yaml.load(contents, _Loader)
    except yaml.YAMLError as error:
        cause = " ".join(str(error).replace('in "<byte string>",', "at").split())
        raise ValueError(f"It is not valid YAML: {cause}") from error
    except (ArithmeticError, AttributeError, LookupError) as error:  # PyYAML lets these through
        raise ValueError(f"It is not valid YAML: a value cannot be read ({error})") from error
    except RecursionError:
        raise ValueError("Its aliases are nested too deeply") from None
    return data if isinstance(data, dict) else {}


def _check_limits(events: Iterable[yaml.Event]) -> None:
    """An alias counts as all that it stands for, so no later step can meet more than this."""
    count = 0
    sizes: dict[str | None, int] = {}  # the values under each anchor
    unclosed: list[tuple[str | None, int]] = []  # each one's anchor, and the count before it
    for event in events:
        if isinstance(event, yaml.CollectionStartEvent):
            unclosed.append((event.anchor, count))
            count += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = unclosed.pop()
            sizes[anchor] = count - before
        elif isinstance(event, yaml.AliasEvent):
            count += sizes.get(event.anchor, 1)
        elif isinstance(event, yaml.ScalarEvent):
            count += 1
            if len(event.value) > MOST_LETTERS:
                raise ValueError(
                    f"It has a value that is past the limit of {MOST_LETTERS:,} letters"
                )
        if len(unclosed) > MOST_DEPTH:
            raise ValueError(f"It is nested past the limit of {MOST_DEPTH} levels")
        if count > MOST_VALUES:
            raise ValueError(
                f"It is past the limit of {MOST_VALUES:,} values, once its aliases are written out"
            )
