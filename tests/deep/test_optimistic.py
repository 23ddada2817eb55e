import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3.common.env_util import make_vec_env

from robust_agents import RFLTV, OptimisticRFLTV
from tests.deep.test_compiled import check_twins
from tests.deep.test_rfltv import Constant
from tests.helpers import CARTPOLE, echo


def make(env=CARTPOLE, policy="MlpPolicy", **kwargs):
    small = {"learning_starts": 20, "batch_size": 16, "policy_kwargs": {"net_arch": [16]}}
    return OptimisticRFLTV(policy, env, **{"n_candidates": 3, "seed": 0, **small, **kwargs})


@pytest.mark.parametrize("backup", ["action", "mixture", "fail_state", "slack"])
def test_compiled_and_autograd_agree(backup):
    fast, slow = (make(compiled=compiled, backup=backup) for compiled in (True, False))
    check_twins(fast, slow, 20)
    observations = fast.replay_buffer.observations[:20, 0]
    ours, theirs = (model._update.candidate_values(observations) for model in (fast, slow))
    assert ours == pytest.approx(theirs, abs=1e-4)


@pytest.mark.parametrize(
    ("confidence", "trusted"), [(0, [1, 0, 0]), (1, [1, 1, 0]), (9, [1, 1, 1])]
)
def test_fits_are_compared_on_the_same_target(confidence, trusted):
    """Candidate 0 has the largest loss, but nobody fits its target better."""
    policy = make().policy
    policy.losses[:] = th.tensor([[50.0, 1, 7], [60, 2, 0.1], [70, 3, 1]])
    assert policy.confidence_set(confidence).tolist() == trusted


@given(st.lists(st.floats(0, 1e6, width=32), min_size=9, max_size=9), st.floats(0, 100))
def test_the_set_is_never_empty(losses, confidence):
    policy = make().policy
    policy.losses[:] = th.tensor(losses).view(3, 3)
    assert policy.confidence_set(confidence).any()


@pytest.mark.parametrize(("confidence", "followed"), [(10, False), (1e12, True)])
def test_an_inflated_candidate_leaves_the_set_and_is_not_followed(confidence, followed):
    model = make(confidence=confidence).learn(600)
    with th.no_grad():
        for critic in model.q_net.first, model.q_net.second:
            critic.q_net[-1].bias[1] += 50
    model.train(1, 16)
    assert model._update.candidate_values(np.zeros((1, 4))).max(axis=-1).argmax() == 1
    model._followed[:] = -1
    model._greedy()
    assert (model._followed[0] == 1) == followed
    assert model.logger.name_to_value["train/confidence_set_size"] == 2 + followed


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize(("prior_scale", "ceiling"), [(1, 6), (4, 8)])
def test_no_target_passes_the_ceiling(compiled, prior_scale, ceiling):
    model = make(echo(reward=3.0), gamma=0.5, radius=0, compiled=compiled, prior_scale=prior_scale)
    model.learn(21)
    with th.no_grad():
        for critic in model.q_net_target.first, model.q_net_target.second:
            critic.q_net[-1].bias += 1000
    targets = []
    model._update.observe_fit = lambda q, target: targets.extend(target.flatten().tolist())
    model.train(1, 16)
    assert set(targets) == {3 + ceiling / 2}


@pytest.mark.parametrize(
    ("env", "size"), [(echo(reward=5.0), 250), (echo(reward=-5.0), 1), (CARTPOLE, 1)]
)
def test_the_default_prior_outweighs_a_reward_that_comes_easily(env, size):
    model = make(env, learning_starts=300).learn(301)
    priors = model.q_net.prior(th.from_numpy(model.replay_buffer.observations[:300, 0]))
    assert priors.var(dim=1).mean(dim=1).sqrt().tolist() == pytest.approx([size] * 3, rel=0.2)


def test_each_env_keeps_one_candidate_for_an_episode():
    model, history = make(make_vec_env(CARTPOLE, 2), n_candidates=8), []

    def watch(local, _):
        history.append((model._followed.copy(), local["dones"].copy()))
        return True

    model.learn(1500, watch)
    followed, dones = (np.array(column[20:]) for column in zip(*history, strict=True))
    changed = followed[1:] != followed[:-1]
    assert changed.any()
    assert not (changed & ~dones[:-1]).any()


def test_priors_are_scaled_then_frozen_and_predict_takes_the_mean():
    model = make(prior_scale=3, learning_starts=500).learn(501)
    observations = th.from_numpy(model.replay_buffer.observations[:500, 0])
    before = model.q_net.prior(observations)
    assert before.var(dim=1).mean(dim=1).sqrt().tolist() == pytest.approx([3] * 3, rel=0.2)
    model.learn(20, reset_num_timesteps=False)
    assert th.equal(before, model.q_net.prior(observations))
    assert th.equal(before, model.q_net_target.prior(observations))
    mean = model.q_net.combined(observations).mean(dim=0)
    assert (
        model.predict(observations.numpy(), deterministic=True)[0].tolist()
        == mean.argmax(1).tolist()
    )


@pytest.mark.parametrize(
    ("policy", "space", "backup"),
    [
        ("CnnPolicy", spaces.Box(0, 255, (1, 36, 36), np.uint8), "action"),
        ("MultiInputPolicy", spaces.Dict({"a": spaces.Discrete(3)}), Constant()),
    ],
)
def test_it_takes_rfltvs_policies_and_backups(policy, space, backup):
    model = make(echo(observation_space=space), policy, backup=backup, buffer_size=50).learn(23)
    assert model.policy.losses.min() > 0
    assert model.predict(space.sample())[0] in model.action_space


@pytest.mark.parametrize(
    "bad", [{"confidence": -1}, {"n_candidates": 1}, {"n_candidates": 10**9}, {"prior_scale": -1}]
)
def test_bad_input(bad):
    with pytest.raises(ValueError, match=f"{next(iter(bad))} must be"):
        make(**bad)


def test_a_plain_rfltv_zip_is_refused_by_name(tmp_path):
    RFLTV("MlpPolicy", CARTPOLE).save(tmp_path / "model")
    with pytest.raises(ValueError, match="another algorithm saved it"):
        OptimisticRFLTV.load(tmp_path / "model")
