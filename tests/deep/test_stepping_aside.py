"""Whatever a user changes, `compiled="auto"` trains the weights that autograd would."""

import copy

import pytest
import torch as th
from torch import nn
from torch.nn.utils import parametrizations, prune

from robust_agents import RFLTV, OptimisticRFLTV
from robust_agents.deep.rfltv.backups import FailStateBackup
from robust_agents.deep.rfltv.compiled import CompiledUpdate
from tests.deep.test_rfltv import QUICK, weights
from tests.helpers import CARTPOLE

STEPS, CHANGED_AT = 32, 25


def layer(model):
    return model.q_net.first.q_net[0]


def group(model):
    return model.policy.optimizer.param_groups[0]


def doubled(_module, _inputs, output):
    return 2 * output


def halve_weights(optimizer, *_):
    optimizer.param_groups[0]["params"][0].data.mul_(0.5)


def give_optimizer(model, kind, network):
    model.policy.dual_optimizer = kind(network.parameters())


def give_plain_dual(model):
    model.policy.dual_net = nn.Sequential(nn.Linear(4, 2))
    give_optimizer(model, th.optim.Adam, model.policy.dual_net)


def tie_twins(model):
    for twins in model.q_net, model.q_net_target:
        twins.second.q_net[0].weight = twins.first.q_net[0].weight


def widen_priors(model):
    for twins in model.q_net, model.q_net_target:
        first, _, last = twins.prior.q_net
        first.weight, first.bias = first.weight.repeat(1, 9, 1), first.bias.repeat(1, 1, 9)
        last.weight = last.weight.repeat(1, 1, 9)


FOLLOWED = {
    "betas": lambda m: group(m).update(betas=(0.1, 0.5)),
    "eps": lambda m: group(m).update(eps=1.0),
    "radius": lambda m: setattr(m, "radius", 0.9),
    "backup": lambda m: m.policy.set_backup(FailStateBackup(-20.0)),
    "weights in place": lambda m: layer(m).weight.data.mul_(3),
    "weights replaced": lambda m: setattr(layer(m).weight, "data", 3 * layer(m).weight.data),
    "moments cleared": lambda m: m.policy.optimizer.state.clear(),
    "new Adam": lambda m: give_optimizer(m, th.optim.Adam, m.policy.dual_net),
}
LEFT_TO_AUTOGRAD = {
    "maximize": lambda m: group(m).update(maximize=True),
    "weight decay": lambda m: group(m).update(weight_decay=10.0),
    "frozen bias": lambda m: layer(m).bias.requires_grad_(False),
    "SGD": lambda m: give_optimizer(m, th.optim.SGD, m.policy.dual_net),
    "Adam on a part": lambda m: give_optimizer(m, th.optim.Adam, m.policy.dual_net.q_net[0]),
    "one moment cleared": lambda m: m.policy.optimizer.state.pop(layer(m).weight),
    "step hook": lambda m: m.policy.optimizer.register_step_post_hook(halve_weights),
    "zero_grad replaced": lambda m: setattr(m.policy.optimizer, "zero_grad", lambda: None),
    "gradient hook": lambda m: layer(m).weight.register_hook(th.neg),
    "forward hook": lambda m: layer(m).register_forward_hook(doubled),
    "forward replaced": lambda m: setattr(m.q_net.first.q_net[1], "forward", th.tanh),
    "activation": lambda m: m.q_net_target.first.q_net.__setitem__(1, nn.Tanh()),
    "last activation": lambda m: m.policy.dual_net.q_net.append(nn.ReLU()),
    "extractor": lambda m: setattr(m.q_net.first, "features_extractor", nn.ReLU()),
    "inside the extractor": lambda m: setattr(
        m.q_net.first.features_extractor, "flatten", nn.ReLU()
    ),
    "plain dual": give_plain_dual,
    "pruning": lambda m: prune.l1_unstructured(m.policy.dual_net.q_net[0], "weight", 0.5),
    "parametrization": lambda m: parametrizations.spectral_norm(m.policy.dual_net.q_net[0]),
    "tied twins": tie_twins,
}
CHANGES = FOLLOWED | LEFT_TO_AUTOGRAD


def make(compiled, agent=RFLTV):
    return agent("MlpPolicy", CARTPOLE, compiled=compiled, policy_kwargs={"net_arch": [8]}, **QUICK)


def train(compiled, change, agent=RFLTV):
    model = make(compiled, agent)

    def meddle(*_):
        if model.num_timesteps == CHANGED_AT:
            assert isinstance(model._update, CompiledUpdate) == bool(compiled)
            change(model)
        return True

    return model.learn(STEPS, meddle)


def agree(first, second):
    ours, theirs = weights(first.policy), weights(second.policy)
    return ours.shape == theirs.shape and th.allclose(ours, theirs, atol=1e-5)


@pytest.fixture(scope="module")
def unchanged():
    return train(False, id)


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_in_mid_run_takes_effect(name, unchanged):
    fast, slow = (train(compiled, CHANGES[name]) for compiled in ("auto", False))
    assert not agree(slow, unchanged)
    assert agree(fast, slow)
    assert isinstance(fast._update, CompiledUpdate) == (name in FOLLOWED)


@pytest.mark.parametrize("change", [CHANGES["frozen bias"], CHANGES["new Adam"], widen_priors])
def test_the_candidates_obey_too(change):
    fast, slow = (train(compiled, change, OptimisticRFLTV) for compiled in ("auto", False))
    assert agree(fast, slow)


def test_a_hook_on_every_module_is_run():
    hooks = []

    def register(_):
        hooks.append(nn.modules.module.register_module_forward_hook(doubled))

    def trained(compiled):
        try:
            return train(compiled, register)
        finally:
            hooks.pop().remove()

    assert agree(trained("auto"), trained(False))


def test_a_change_between_two_calls_takes_effect():
    model = make("auto").learn(STEPS)
    before = weights(layer(model)), weights(model.q_net.second)
    layer(model).requires_grad_(False)
    model.train(3, 8)
    model.learn(5, reset_num_timesteps=False)
    assert th.equal(weights(layer(model)), before[0])
    assert not th.equal(weights(model.q_net.second), before[1])


def test_compiled_true_names_a_change_that_it_cannot_follow():
    with pytest.raises(ValueError, match=r"compiled=True cannot be used: .*frozen"):
        train(True, CHANGES["frozen bias"])


def test_a_copy_trains_its_own_weights():
    model = make("auto").learn(STEPS)
    model.set_logger(None)
    before, twin = weights(model.policy), copy.deepcopy(model)
    twin._custom_logger = False
    twin.learn(5, reset_num_timesteps=False)
    assert th.equal(weights(model.policy), before)
    assert not th.equal(weights(twin.policy), before)
