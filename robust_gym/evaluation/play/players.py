"""The policies of a sweep, by name and training run."""

from collections.abc import Mapping
from typing import NamedTuple

from robust_gym.policies.actor import Actor, Interface
from robust_gym.policies.controllers import FunctionActor
from robust_gym.policies.recognize import RandomPolicy, as_actor

RANDOM_RUN = -1  # a number that no user's run has


class Player(NamedTuple):
    """A named policy, as one of its training runs left it."""

    name: str
    run: int
    actor: Actor


def list_players(policies: object, deterministic: bool) -> list[Player]:
    """Flatten one policy, a list of training runs, or a dict of either."""
    named = policies if isinstance(policies, Mapping) else {None: policies}
    players: list[Player] = []
    for name, given in named.items():
        group = given if isinstance(given, list | tuple) else [given]
        actors = [actor for policy in group if (actor := as_actor(policy, deterministic))]
        if not group or len(actors) < len(group):
            raise ValueError(
                f"policy {f'{name!r} ' if name else ''}must have a `predict` method, be a function "
                "of one observation or the path of an ONNX or TorchScript file, or be a list of "
                f"those, got {given!r}"
            )
        label = str(name) if named is policies else actors[0].name
        players += [Player(label, run, actor) for run, actor in enumerate(actors)]
    labels = {(player.name, player.run) for player in players}
    if not players or len(labels) < len(players) or not all(name for name, _ in labels):
        raise ValueError(f"policies needs one or more distinct names, got {list(named)}")
    return players


def random_player(interface: Interface) -> Player:
    actor = FunctionActor(RandomPolicy(interface.action_space))
    actor.fit("random", interface)
    return Player("random", RANDOM_RUN, actor)
