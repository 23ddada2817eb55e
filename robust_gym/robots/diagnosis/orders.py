"""The orders in which simulators and robots list their joints."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from robust_gym.robots.model.compiled import CompiledRobot
from robust_gym.robots.model.motors import breadth_first, chain_to

Names = tuple[str, ...]

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_LEFT_AND_RIGHT = "left right, l r, fl fr, rl rr, hl hr, bl br, lf rf, lh rh, lb rb, lr rr"
_FRONT_AND_REAR = (
    "front rear, front hind, front back, fore hind, fl rl, fr rr, fl hl, fr hr, fl bl, fr br, "
    "lf lh, rf rh, lf lb, rf rb, lf lr, rf rr"
)
_SIDES = set(re.findall(r"\w+", f"{_LEFT_AND_RIGHT} {_FRONT_AND_REAR}"))


class Order(NamedTuple):
    """`arrange` puts any of the policy's joints in this order."""

    name: str
    arrange: Callable[[Sequence[str]], Names]


def usual_orders(compiled: CompiledRobot) -> list[Order]:
    model, servos = compiled.model, compiled.servos
    ids = {name: chain_to(model, name) for name in compiled.joints}
    paths = {name: [model.joint(joint).name for joint in ids[name]] for name in compiled.joints}
    actuators = dict(zip(servos.names, servos.actuators.tolist(), strict=True))
    listings = {
        "the actuators' order": sorted(ids, key=lambda name: actuators[name]),
        "the model's order": sorted(ids, key=lambda name: ids[name][-1]),
        "Isaac Lab's breadth-first order": sorted(ids, key=lambda n: (len(ids[n]), ids[n])),
        "Isaac Lab's breadth-first order, with the limbs sorted by name": breadth_first(model, ids),
        "Isaac Gym's order, limb by limb, sorted by name": sorted(ids, key=lambda n: paths[n]),
        "alphabetical order": sorted(ids),
        "alphabetical order by kind": sorted(ids, key=lambda name: (_kind(name), name)),
    }
    return [_like(name, listing) for name, listing in listings.items()]


def all_orders(compiled: CompiledRobot) -> list[Order]:
    """The usual ones and the present one, each also with its sides swapped. Plain ones lead."""
    across = _partners(compiled.joints, _LEFT_AND_RIGHT)
    along = _partners(compiled.joints, _FRONT_AND_REAR)
    swaps = {
        "left and right": across,
        "front and rear": along,
        "both left and right, and front and rear": {name: along[across[name]] for name in across},
    }
    usual = usual_orders(compiled)
    bases = [Order("the given order", tuple), *usual]
    return [*usual, *(_swapped(base, *swap) for base in bases for swap in swaps.items())]


def _like(name: str, listing: list[str]) -> Order:
    return Order(name, lambda joints: tuple(sorted(joints, key=listing.index)))


def _swapped(base: Order, sides: str, partners: Mapping[str, str]) -> Order:
    def arrange(joints: Sequence[str]) -> Names:
        swapped = tuple(partners[name] for name in base.arrange(joints))
        return swapped if set(swapped) == set(joints) else base.arrange(joints)

    return Order(f"{base.name}, but with {sides} swapped", arrange)


def _words(name: str) -> Names:
    return tuple(word.lower() for word in _WORD.findall(name))


def _kind(name: str) -> list[str]:
    return [word for word in _words(name) if word not in _SIDES]


def _partners(joints: Iterable[str], pairs: str) -> dict[str, str]:
    """Each joint's twin on the other side, going by their names; or itself, if it has none."""
    partners = {name: name for name in joints}
    by_words = {_words(name): name for name in partners}
    for one, other in map(str.split, pairs.split(",")):
        for words, name in by_words.items():
            twin = by_words.get(tuple(other if word == one else word for word in words), name)
            if partners[name] == name and partners[twin] == twin:
                partners[name], partners[twin] = twin, name
    return partners
