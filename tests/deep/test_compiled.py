import copy
import shutil

import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize
from torch.nn.utils import vector_to_parameters

from robust_agents import RFLTV
from robust_agents.deep.engine.matmul import inner_products, padded, product
from robust_agents.deep.rfltv.compiled import CompiledUpdate
from tests.deep.test_rfltv import Constant, make, weights
from tests.helpers import CARTPOLE, ROOT, echo, python


@given(st.integers(1, 20), st.integers(1, 20), st.integers(1, 150))
def test_products_equal_numpys_at_every_shape(rows, depth, batch):
    rng, width = np.random.default_rng(0), padded(batch)
    a, x, y = (
        rng.normal(size=s).astype(np.float32)
        for s in ((rows, depth), (depth, width), (rows, width))
    )
    bias, out = y[:, 0].copy(), np.full((rows + 1, width), 7, np.float32)
    product(a, x, out[:-1], bias, np.float32(0))
    assert out[:-1] == pytest.approx(np.maximum(a @ x + bias[:, None], 0), abs=1e-4)
    assert (out[-1] == 7).all()
    expected = a.T @ y
    product(a.T, y, x, None, np.float32(0))
    assert x == pytest.approx(expected, abs=1e-4)
    inner_products(y, x, a)
    assert a == pytest.approx(y @ x.T, rel=1e-4, abs=1e-2)


def check_twins(fast, slow, states):
    """At each state of `fast`'s run, one update on either path gives the same everything."""
    fast.learn(100)
    slow.set_logger(fast.logger)
    slow.replay_buffer, slow._vec_normalize_env = fast.replay_buffer, fast._vec_normalize_env
    for state in range(states):
        slow.set_parameters(copy.deepcopy(fast.get_parameters()))
        logs = []
        for model in fast, slow:
            model._current_progress_remaining = 1 - state / states
            np.random.seed(state)
            model.train(1, model.batch_size)
            logs.append({k: v for k, v in model.logger.name_to_value.items() if "updates" not in k})
        assert logs[0].pop("train/backup") == logs[1].pop("train/backup")
        assert logs[0] == pytest.approx(logs[1], rel=1e-4, abs=1e-5)
        for name, ours in fast.get_parameters().items():
            theirs = slow.get_parameters()[name]
            th.testing.assert_close(
                ours.get("state", ours), theirs.get("state", theirs), rtol=1e-4, atol=2e-6
            )


@pytest.mark.parametrize(
    "settings",
    [
        {"backup": "action"},
        {"backup": "mixture", "radius": 0.3},
        {"backup": "fail_state", "fail_value": -1, "radius": 0.4},
        {"backup": "slack", "slack": 0.5, "radius": 0.5},
    ],
)
@pytest.mark.slow
def test_compiled_and_autograd_agree_along_a_run(settings):
    networks = {"net_arch": [32, 17], "dual_net_arch": [9]}
    shared = {"batch_size": 70, "max_grad_norm": 1, "policy_kwargs": networks, **settings}
    fast, slow = (make(compiled=compiled, **shared) for compiled in (True, False))
    check_twins(fast, slow, 200)
    assert fast.replay_buffer.dones.any()


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        (lambda: make_vec_env(CARTPOLE, 3, env_kwargs={"max_episode_steps": 9}), {"radius": 0}),
        (lambda: VecNormalize(make_vec_env(CARTPOLE)), {"target_update_interval": 7}),
        (lambda: echo(observation_space=spaces.Discrete(5)), {"policy_kwargs": {"net_arch": []}}),
        (
            lambda: echo(observation_space=spaces.Box(0, 1, (2, 3), np.float64)),
            {"policy_kwargs": {"optimizer_kwargs": {"betas": (0.5, 0.9), "eps": 1e-4}}},
        ),
    ],
)
def test_they_agree_on_other_inputs(env, settings):
    fast, slow = (make(env(), compiled=compiled, **settings) for compiled in (True, False))
    check_twins(fast, slow, 10)
    observations = fast.replay_buffer.observations[:20, 0].squeeze()
    assert np.array_equal(fast._update.greedy(observations), slow._update.greedy(observations))


@pytest.mark.parametrize("first", [True, False])
def test_a_model_saved_on_one_path_resumes_on_the_other(first, tmp_path):
    make(compiled=first).learn(60).save(tmp_path / "model")
    models = [
        RFLTV.load(tmp_path / "model", make_vec_env(CARTPOLE), compiled=c) for c in (True, False)
    ]
    for model in models:
        model.set_random_seed(0)
        model.learn(10, reset_num_timesteps=False)
    assert [isinstance(model._update, CompiledUpdate) for model in models] == [True, False]
    assert th.allclose(*(weights(model.policy) for model in models), atol=1e-5)
    assert {s["step"].item() for s in models[0].policy.dual_optimizer.state.values()} == {50}


def test_it_follows_a_callback_that_replaces_tensors():
    def trained(compiled):
        model = make(compiled=compiled).learn(25)
        saved = copy.deepcopy(model.get_parameters())

        def meddle(*_):
            if model.num_timesteps == 28:
                model.set_parameters(saved)
            if model.num_timesteps == 31:
                vector_to_parameters(weights(model.q_net) / 2, model.q_net.parameters())
            return True

        return weights(model.learn(10, meddle, reset_num_timesteps=False).policy)

    assert th.allclose(trained(True), trained(False), atol=1e-5)


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"backup": Constant()}, "built-in backups"),
        ({"policy_kwargs": {"activation_fn": th.nn.Tanh}}, "ReLU"),
        ({"policy_kwargs": {"optimizer_class": th.optim.AdamW}}, "AdamW"),
        ({"policy_kwargs": {"optimizer_kwargs": {"weight_decay": 0.1}}}, "weight_decay"),
        (
            {
                "policy": "CnnPolicy",
                "env": echo(observation_space=spaces.Box(0, 255, (1, 36, 36), np.uint8)),
            },
            "NatureCNN",
        ),
    ],
)
def test_what_it_cannot_do_runs_on_autograd_or_says_why(settings, reason):
    assert not isinstance(make(**settings).learn(22)._update, CompiledUpdate)
    with pytest.raises(ValueError, match=reason):
        make(compiled=True, **settings)


def test_auto_compiles_small_networks_only():
    large = make(batch_size=1024, policy_kwargs={"net_arch": [1024, 1024]})
    assert [isinstance(model._update, CompiledUpdate) for model in (make(), large)] == [True, False]
    with pytest.raises(ValueError, match="compiled must be"):
        make(compiled="yes")


@pytest.mark.parametrize("bad", [-1, 2])
def test_an_action_out_of_range_never_reaches_the_update(bad):
    model = make().learn(10)
    model.replay_buffer.actions[:] = bad
    with pytest.raises(ValueError, match="action outside"):
        model.train(1, 8)


def test_a_nan_observation_stops_training():
    for field in "observations", "next_observations":
        model = make().learn(10)
        getattr(model.replay_buffer, field)[:] = np.nan
        with pytest.raises(FloatingPointError):
            model.train(1, 8)


@pytest.mark.slow
def test_a_second_process_compiles_nothing():
    make().learn(22)
    code = """
from robust_agents import RFLTV
from robust_agents.deep.rfltv.kernels import update
RFLTV("MlpPolicy", "RobustCartPole-v0", learning_starts=5).learn(9)
print(len(update.stats.cache_hits), len(update.stats.cache_misses))
"""
    assert python("-c", code).stdout.split() == ["1", "0"]


@pytest.mark.slow
def test_kernels_work_with_nowhere_to_cache(tmp_path):
    shutil.copytree(
        ROOT / "robust_gym", tmp_path / "robust_gym", ignore=shutil.ignore_patterns("__pycache__")
    )
    for folder in [path.parent for path in tmp_path.rglob("__init__.py")]:
        (folder / "__pycache__").touch()  # a file in the way stops even root, unlike permissions
    blocked = str(tmp_path / "robust_gym" / "__pycache__")
    code = (
        "import robust_gym as r; print(r.__file__, r.Uncertainty(radius=1).worst_case([1], [3])[0])"
    )
    homeless = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), blocked)
    output = python("-c", code, cwd=tmp_path, env=homeless).stdout.split()
    assert output == [str(tmp_path / "robust_gym" / "__init__.py"), "3.0"]
