"""Which of the user's own code a run was made with. It is compared, and never names a folder."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from robust_agents._names import env_source, resolve
from robust_agents.experiments.building import own_backup
from robust_gym.evaluation.envs import EnvMaker
from robust_gym.evaluation.identity import Identity, identify, identify_env

NO_CODE = identify().code


class Origin(NamedTuple):
    env: Identity
    agent: Identity

    def as_json(self) -> dict[str, Any]:
        return {"env": self.env._asdict(), "agent": self.agent._asdict()}

    def changes_since(self, stored: Mapping[str, Any] | None) -> list[str]:
        """What differs from an earlier `as_json`, in words. None stands for an unknown origin."""
        if stored is None:
            return []
        changes = []
        for part, now in self._asdict().items():
            before = Identity(**stored[part])
            if before.code != now.code:
                changes.append(f"other code in the {part} (or another version of Python)")
            elif before.data and now.data and before.data != now.data:
                changes.append(f"other values in or around the {part}'s code")
        return changes


def env_identity(name: str, params: Mapping[str, Any]) -> Identity:
    make, found = EnvMaker(env_source(name)), []
    for _ in range(2):
        with make(params) as env:
            found.append(identify_env(make, env))
    first, second = found
    is_a_librarys = ":" not in name and first.code == NO_CODE  # whose values move with upgrades
    is_steady = first.data == second.data  # or it counts calls, or draws values as it is made
    return first if is_steady and not is_a_librarys else first._replace(data=None)


def agent_identity(agent: type, settings: Mapping[str, Any]) -> Identity:
    backup = own_backup(settings)
    found = identify(agent, resolve(backup)) if backup else identify(agent)
    return found._replace(data=None) if found.code == NO_CODE else found
