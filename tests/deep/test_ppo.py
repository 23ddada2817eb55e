"""RobustPPO: its worlds, its memory, its compiled update, and the envs that it takes."""

import copy

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import Logger
from torch import nn

import robust_agents
from benchmarks import worst_worlds
from robust_agents import RobotVecEnv, RobustPPO
from robust_agents.deep.engine.mlp import apply_elu
from robust_agents.deep.ppo import keeping
from robust_agents.deep.ppo.policies import RobustPPOPolicy
from robust_gym import DomainRandomization, History, Param, Perturb, get_params, robots, sweep
from tests.helpers import CARTPOLE, few_or_study

PENDULUM, HOPPER = "RobustPendulum-v0", "RobustHopper-v0"
SMALL = {"n_steps": 16, "batch_size": 16, "n_epochs": 2, "policy_kwargs": {"net_arch": [8]}}
FORCES = {"force_scale": (0.5, 2)}


def make(env=CARTPOLE, policy="MlpPolicy", **options):
    lanes = {"n_envs": 2} if isinstance(env, str) else {}
    return RobustPPO(policy, env, **{"ranges": FORCES, "seed": 0, **SMALL, **lanes, **options})


class Toll(gym.Env):
    """One step, which pays for the right action and costs `level`. It lists the levels met."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(2)
    level = 0.0

    def __init__(self):
        self.met = []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.observation(), {}

    def observation(self):
        return np.ones(1, np.float32)

    def step(self, action):
        self.met.append(self.level)
        return self.observation(), self.reward(action), True, False, {}

    def reward(self, action):
        return float(action) - self.level


def with_level(env):
    level = Param(lambda env, value: setattr(env, "level", value), 0.0, 0, 1)
    return Perturb(env, params={"level": level})


def levels_met(env, steps=768, **options):
    options = {"n_steps": 128, "batch_size": 64, "learning_rate": 0.02, **options}
    model = make(with_level(env), ranges={"level": (0, 1)}, keep_best=False, **options)
    return model.learn(steps), np.array(env.met[steps // 2 :])


class Fixed(Toll):
    """No action matters, so the returns show the worlds alone."""

    def reward(self, action):
        return -self.level


@pytest.mark.parametrize(
    ("options", "share"),
    [({"radius": 0}, 0.2), ({"radius": 0.5}, 0.7), ({"radius": 0.3, "divergence": "kl"}, 0.48)],
)
def test_the_radius_is_the_share_of_the_odds_that_moves_to_the_worst_worlds(options, share):
    model, levels = levels_met(Fixed(), **options)
    assert np.mean(levels > 0.8) == pytest.approx(share, abs=0.1)
    assert model.worst_worlds["level"].min() > 0.8
    assert list(model.worst_worlds) == ["level", "episode_return"]


def test_the_adversary_and_caution_wait_for_the_warm_up():
    cautions = []

    def watch(local, _):
        cautions.append(local["self"].rollout_buffer.caution)
        return True

    env = Fixed()
    options = {"n_steps": 100, "batch_size": 100, "keep_best": False}
    make(with_level(env), ranges={"level": (0, 1)}, **options).learn(1000, watch)
    assert cautions == [0] * 400 + [0.2] * 600
    assert np.mean(np.array(env.met[:400]) > 0.8) == pytest.approx(0.2, abs=0.06)


def test_many_parameters_shift_few_at_a_time_at_first_and_in_a_quarter_of_later_episodes():
    env, shifted = Toll(), []
    names = [f"x{index}" for index in range(12)]
    params = {name: Param(lambda e, v, name=name: setattr(e, name, v), 0.0, 0, 1) for name in names}
    env.reward = lambda _: shifted.append(sum(getattr(env, name) > 0 for name in names)) or 0.0
    options = {"n_steps": 100, "batch_size": 100, "radius": 0, "keep_best": False}
    make(Perturb(env, params), ranges=dict.fromkeys(names, (0, 1)), **options).learn(1000)
    assert np.mean(shifted[:100]) == pytest.approx(3, abs=0.5)
    assert np.mean(shifted[200:300]) == pytest.approx(7.5, abs=0.6)
    assert np.mean(np.less(shifted[410:], 12)) == pytest.approx(0.25, abs=0.05)


class Hopeless(Toll):
    def reward(self, action):
        return -5.0 if self.level > 0.7 else 3 * float(action) - self.level


def test_a_world_in_which_nothing_can_be_learned_does_not_soak_up_the_training():
    _, levels = levels_met(Hopeless(), steps=1536)
    assert np.mean(levels > 0.8) < 0.3


def test_the_critic_sees_the_world_and_the_env_is_nominal_afterwards():
    model, _ = levels_met(Toll(), radius=0)
    worlds = th.tensor([[-1.5], [1.5]])
    easy, hard = model.policy.predict_values(
        {"observation": th.zeros(2, 7), "robust_gym_world": worlds}
    )
    assert easy > hard + 0.3
    assert get_params(model.env)["level"] == 0


def test_no_ranges_are_the_nominal_world_and_none_are_the_usual_ones():
    assert make(make_vec_env("CartPole-v1", 2), ranges={}).learn(32).ranges == {}
    assert make("CartPole-v1", ranges=None).ranges["length_scale"] == (0.5, 2)


@pytest.mark.parametrize("env", [CARTPOLE, PENDULUM])
@pytest.mark.parametrize(("caution", "activation"), [(0, nn.ReLU), (0.3, nn.ELU)])
def test_the_compiled_update_is_sb3s(env, caution, activation):
    options = {"caution": caution, "policy_kwargs": {"net_arch": [8], "activation_fn": activation}}
    fast, plain = (make(env, compiled=each, **options).learn(64) for each in (True, False))
    assert (fast._update is not None, plain._update) == (True, None)
    for name, weights in plain.policy.state_dict().items():
        np.testing.assert_allclose(fast.policy.state_dict()[name], weights, atol=2e-5, err_msg=name)
    for name in "train/value_loss", "train/policy_gradient_loss", "train/approx_kl":
        logged = [model.logger.name_to_value[name] for model in (fast, plain)]
        assert logged[0] == pytest.approx(logged[1], abs=1e-3)


@pytest.mark.parametrize("env", [CARTPOLE, PENDULUM])
def test_a_compiled_rollout_is_sb3s_without_torchs_distributions(env, monkeypatch):
    plain = make(env, compiled=False).learn(32).rollout_buffer
    monkeypatch.setattr(RobustPPOPolicy, "_get_action_dist_from_latent", None)
    fast = make(env, compiled=True).learn(32).rollout_buffer
    for name in "actions", "values", "log_probs":
        expected = getattr(plain, name).ravel()
        assert fast.swap_and_flatten(getattr(fast, name)).ravel() == pytest.approx(
            expected, abs=1e-5
        )


def test_a_callback_can_copy_the_policy_in_a_compiled_rollout():
    copies = []
    model = make(PENDULUM, compiled=True)
    model.learn(32, lambda *_: copies.append(copy.deepcopy(model.policy)) or True)
    assert {each._engine for each in copies} == {None}


def test_what_cannot_be_compiled_trains_on_autograd_or_says_why():
    assert make(PENDULUM, use_sde=True).learn(32)._update is None
    with pytest.raises(ValueError, match="target_kl"):
        make(target_kl=0.1, compiled=True)
    with pytest.raises(ValueError, match="linear layers with"):
        make(policy_kwargs={"activation_fn": lambda: nn.ELU(alpha=2)}, compiled=True)


def test_the_compiled_elu_is_exact_in_float32():
    given = np.append(np.linspace(-40, 3, 5000), [-1e30, -1e-20, 1e30, np.nan]).astype(np.float32)
    found = given.copy()
    apply_elu(found)
    expected = np.where(given < 0, np.expm1(np.minimum(given, 0)), given)
    np.testing.assert_allclose(found, expected, rtol=1e-6)


@pytest.mark.parametrize("name", [CARTPOLE, PENDULUM])
def test_predict_keeps_the_history_that_the_wrapper_gives(name):
    model, env = make(name, history=3).learn(32), History(gym.make(name), 3)
    seen, state = env.reset(seed=0)[0], None
    size = model.observation_space.shape[0]
    for _ in range(6):
        action, state = model.predict(seen[:size], state, deterministic=True)
        np.testing.assert_allclose(state[0][0], seen, atol=1e-6)
        seen = env.step(action)[0]


def test_a_loop_that_drops_the_state_is_refused_unless_there_is_no_history():
    first, second = np.eye(4, dtype=np.float32)[:2]
    model, forgetful = make(), make(history=0)
    for observation in first, second:
        assert forgetful.predict(observation)[1] is None
    model.predict(first)
    with pytest.raises(ValueError, match="no state twice in a row"):
        model.predict(second)


@pytest.mark.parametrize(("env", "history"), [(CARTPOLE, 2), (PENDULUM, 2), (PENDULUM, 0)])
def test_an_exported_file_scores_as_the_model_does(env, history, tmp_path):
    model = make(env, history=history, learning_rate=0.02).learn(64)
    path = robust_agents.export(model, tmp_path / "policy.onnx")
    model.save(tmp_path / "model")
    policies = {"model": model, "file": path, "zip": robust_agents.Policy.load(tmp_path / "model")}
    rows = sweep(policies, env, worlds=[{}], episodes=4, max_episode_steps=30).episodes
    returns = rows.pivot(index="episode", columns="policy", values="episode_return")
    assert returns["zip"].tolist() == returns["model"].tolist()
    assert returns["file"].tolist() == pytest.approx(returns["model"].tolist(), rel=1e-4)


class Seeing(Toll):
    def __init__(self, space):
        super().__init__()
        self.observation_space = space

    def observation(self):
        return self.observation_space.sample()


@pytest.mark.parametrize(
    ("policy", "space"),
    [
        ("CnnPolicy", spaces.Box(0, 255, (36, 36, 3), np.uint8)),
        ("MultiInputPolicy", spaces.Dict(a=spaces.Box(0, 1, (2,)), b=spaces.Discrete(3))),
        ("MlpPolicy", spaces.Discrete(5)),
    ],
)
def test_other_observations_train_with_no_history(policy, space):
    model = make(with_level(Seeing(space)), policy, ranges={"level": None}).learn(16)
    assert model.history == 0
    assert model.predict(space.sample())[0] in (0, 1)


def test_a_mujoco_id_is_batched_and_a_loaded_model_takes_any_lanes(tmp_path):
    model = make(HOPPER, n_steps=None, batch_size=512, n_envs=4)
    assert (type(model.env).__name__, model.n_steps) == ("BatchedVecEnv", 1024)
    model.save(tmp_path / "model")
    assert RobustPPO.load(tmp_path / "model", gym.make_vec(HOPPER, 2)).n_steps == 2048
    assert RobustPPO.load(tmp_path / "model").worst_worlds.empty


def test_a_batch_trains_as_envs_that_step_one_by_one():
    batched, plain = (make(env).learn(96) for env in (HOPPER, make_vec_env(HOPPER, 2)))
    for name, weights in plain.policy.state_dict().items():
        np.testing.assert_array_equal(batched.policy.state_dict()[name], weights)


def test_threads_change_nothing(request):
    alone = make(HOPPER).learn(64).policy.state_dict()
    request.addfinalizer(lambda: th.set_num_threads(1))
    th.set_num_threads(2)
    for name, weights in make(HOPPER).learn(64).policy.state_dict().items():
        np.testing.assert_array_equal(alone[name], weights)


def test_a_robot_plays_in_the_chosen_worlds_and_its_critic_sees_the_true_state():
    robot, ranges = robots.load("quadruped"), {"latency_ms": (40, 60)}
    for env in robot, RobotVecEnv(robot, 2, ranges):
        given = ranges if env is robot else None
        model = make(env, ranges=given, n_envs=2).learn(32)
        assert model.ranges == ranges
        assert all(40 <= world["latency_ms"] <= 60 for world in model.env.params)
        assert model.env.next_params == {}
        assert model.gamma == pytest.approx(1 - 0.02 / robot.task.horizon_s)
        heights = model.rollout_buffer.observations["robust_gym_world"][..., -1]
        assert ((heights > 0.15) & (heights < 0.4)).all()
        scaler = model.policy.vf_features_extractor.world_scaler
        assert scaler.mean[-1] == pytest.approx(heights.mean(), abs=1e-4)


@pytest.mark.parametrize("batched", [True, False])
def test_a_lane_that_diverges_ends_as_a_failure_and_poisons_nothing(batched, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # for MuJoCo's log
    name, ended = "RobustHalfCheetah-v0", []
    model = make(name if batched else gym.make(name), ranges={"force_scale": (1, 1e14)})
    model.learn(128, lambda seen, _: ended.extend(seen.get("infos", [])) or True)
    assert any(info.get("diverged") for info in ended)
    assert all(weights.isfinite().all() for weights in model.policy.state_dict().values())


class Blowing(Toll):
    def reward(self, action):
        return np.nan if self.level > 0.9 else 1.0


def test_nor_does_an_env_that_gives_nan():
    model, _ = levels_met(Blowing(), steps=128)
    assert all(weights.isfinite().all() for weights in model.policy.state_dict().values())


def test_an_interruption_keeps_what_was_learned_and_restores_the_env():
    def interrupt(seen, _):
        if seen["self"].num_timesteps > 70:
            raise KeyboardInterrupt
        return True

    model, twin = make(learning_rate=0.01, radius=0), make(learning_rate=0.01, radius=0)
    with pytest.raises(KeyboardInterrupt):
        model.learn(1000, interrupt)
    assert not th.equal(model.policy.action_net.weight, twin.policy.action_net.weight)
    assert get_params(model.env)["force_scale"] == 1
    assert model.learn(32, reset_num_timesteps=False).num_timesteps > 100


@pytest.mark.parametrize("keep_best", [True, False])
def test_it_ends_with_the_checkpoint_whose_worst_worlds_are_best(keep_best):
    def spoil_the_end(seen, _):
        model = seen["self"]
        with th.no_grad():
            model.policy.action_net.bias[:] = th.tensor([model._progress - 0.85, 0]) * 1000
        return True

    options = {"ranges": {"level": (0, 1)}, "n_steps": 100, "batch_size": 100}
    model = make(with_level(Toll()), keep_best=keep_best, **options).learn(1000, spoil_the_end)
    assert model.predict(np.ones(1), deterministic=True)[0] == keep_best
    assert (0 < model.check_steps <= keeping.BUDGET * 1000) == keep_best


@pytest.mark.parametrize(
    ("env", "options", "message"),
    [
        (CARTPOLE, {"ranges": {"mass_kg:torso": (1, 2)}}, "mass_kg"),
        (lambda: make_vec_env("CartPole-v1"), {}, "no parameters"),
        (lambda: gym.make(CARTPOLE), {"n_envs": 4}, "n_envs is 4, but env has 1"),
        (lambda: gym.make_vec("CartPole-v1", 2), {}, "make_vec_env"),
        (lambda: DomainRandomization(gym.make(CARTPOLE)), {}, "draws the worlds by itself"),
        (lambda: 3, {}, "an id, an env"),
        (CARTPOLE, {"radius": -1}, "radius"),
        (CARTPOLE, {"divergence": "l2"}, "divergence"),
        (CARTPOLE, {"history": -1}, "history"),
        (CARTPOLE, {"caution": 1}, "caution"),
        ("RobustChain-v0", {"history": 2, "ranges": {}}, "flat Box"),
    ],
)
def test_bad_input_is_refused_before_any_step(env, options, message):
    with pytest.raises(ValueError, match=message):
        make(env() if callable(env) else env, **options)


def test_the_benchmark_finds_the_corner_in_which_a_policy_does_worst():
    class Still:
        def predict(self, observations, *_, **__):
            return np.zeros((len(observations), 3)), None

    found = worst_worlds.score(Still(), "Hopper", levels=2, rounds=((2, 1), (1, 1)))
    assert found["worst"] < found["mean"]
    assert set(found["worst_world"].split()) <= {"0.1", "3", "4"}


@pytest.mark.parametrize(("limit", "gamma"), [(20, 0.95), (200, 0.975), (5000, 0.995)])
def test_the_discount_follows_the_time_limit_unless_given(limit, gamma):
    one = gym.make(PENDULUM, max_episode_steps=limit)
    batch = gym.make_vec(PENDULUM, 2, max_episode_steps=limit)
    assert [make(one).gamma, make(batch).gamma] == pytest.approx([gamma, gamma])
    assert make(one, gamma=0.5).gamma == 0.5
    assert make(with_level(Toll()), ranges={}).gamma == 0.995


@pytest.mark.parametrize(("bound", "std"), [(0.1, 0.0607), (1, 0.607), (100, 1), (3e38, 1)])
def test_exploration_starts_in_proportion_to_narrow_action_bounds(bound, std):
    env = Toll()
    env.action_space = spaces.Box(-bound, bound, (2,))
    assert make(env, ranges={}).policy.log_std.exp().tolist() == pytest.approx([std] * 2, rel=1e-3)


@pytest.mark.slow
@few_or_study("seeds", [10], [10, 11, 12])
@pytest.mark.parametrize(
    ("env", "ranges", "steps", "least"),
    [(CARTPOLE, None, 150_000, 475), (PENDULUM, {"mass_scale": (0.5, 2)}, 300_000, -250)],
)
def test_the_defaults_learn(env, ranges, steps, least, seeds):
    models = [RobustPPO("MlpPolicy", env, ranges=ranges, seed=seed) for seed in seeds]
    for model in models:
        model.set_logger(Logger(None, []))
        model.learn(steps)
    assert sweep(models, env, worlds=[{}], episodes=20).episodes["episode_return"].mean() >= least
