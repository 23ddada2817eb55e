"""Taking over the settings and the weights of SB3's `DQN`."""

from typing import Any, NamedTuple

from stable_baselines3.dqn import policies as dqn

from robust_agents.deep.rfltv.policies import CnnPolicy, MultiInputPolicy, RFLTVPolicy

DQN_INTERVAL = 10_000
POLICIES: dict[type, Any] = {
    dqn.DQNPolicy: RFLTVPolicy,
    dqn.CnnPolicy: CnnPolicy,
    dqn.MultiInputPolicy: MultiInputPolicy,
}

Parameters = dict[str, Any]  # as `get_parameters` gives them


class TargetUpdates(NamedTuple):
    tau: float
    interval: int
    follows_dqn: bool = False  # in the one of the two that was left out


def target_updates(tau: float | None, interval: int | None, usual_tau: float) -> TargetUpdates:
    """Settings that were written for `DQN` often name one of the two, and rely on the other."""
    if tau is None and interval is not None:
        return TargetUpdates(1.0, interval, follows_dqn=True)
    if tau == 1 and interval is None:
        return TargetUpdates(1.0, DQN_INTERVAL, follows_dqn=True)
    return TargetUpdates(usual_tau if tau is None else tau, 1 if interval is None else interval)


def is_dqns(parameters: Parameters) -> bool:
    return any(name.startswith("q_net.q_net.") for name in parameters.get("policy", ()))


def as_twins(theirs: Parameters, ours: Parameters) -> Parameters:
    """`ours`, with DQN's network in both twins. The dual and the optimizers stay as they are."""
    weights = dict(ours["policy"])
    for name, tensor in theirs["policy"].items():
        network, _, layer = name.partition(".")
        weights |= {f"{network}.{twin}.{layer}": tensor for twin in ("first", "second")}
    return {**ours, "policy": weights}
