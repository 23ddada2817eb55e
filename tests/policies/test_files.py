"""ONNX and TorchScript files play as the modules that they came from."""

import copy
import pickle
import sys
from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor

import gymnasium as gym
import numpy as np
import onnx
import pandas as pd
import pytest
import torch
from gymnasium import spaces
from stable_baselines3 import PPO, SAC, TD3
from torch import nn

import robust_gym
from robust_agents.cli.main import app
from robust_agents.cli.subjects import Loader
from robust_gym import load_policy
from robust_gym.policies.actor import Interface
from robust_gym.policies.lanes import InTurn, Together
from tests.policies import networks as nets
from tests.policies.networks import ACTIONS, INPUTS, UNITS, save_onnx, save_script, seeded

LANES = 64
MEMORIES = {nets.Lstm: "hc", nets.Gru: "h"}
CASES = [
    (nets.Mlp, ".onnx", Together),
    (nets.HiddenOne, ".onnx", InTurn),
    (nets.Mixing, ".onnx", InTurn),
    (nets.Lstm, ".onnx", Together),
    (nets.Gru, ".onnx", Together),
    (nets.Mlp, ".pt", None),  # torch's kernels decide whether a lane's place matters
    (nets.Mixing, ".pt", InTurn),
    (nets.Buffered, ".pt", None),
    (nets.Counting, ".pt", InTurn),
]


def box(*shape, bound=np.inf):
    return spaces.Box(-bound, bound, shape, np.float32)


def fitted(path, observation_space=None, action_space=None):
    actor = load_policy(path)
    seen = box(INPUTS) if observation_space is None else observation_space
    actor.fit("net", Interface(seen, action_space or box(ACTIONS), layout="The terms are so."))
    return actor


def play(actor, observations, starts=None):
    """`observations` is `(steps, lanes, ...)`."""
    lanes = len(observations[0])
    starts = np.zeros((len(observations), lanes), bool) if starts is None else starts
    memory, actions = actor.start(lanes, 0), []
    for seen, fresh in zip(observations, starts, strict=True):
        action, memory = actor.act(seen, memory, fresh)
        actions.append(action)
    return np.array(actions)


def by_torch(module, observations, starts):
    """One lane's actions."""
    actions = []
    for step, (seen, is_fresh) in enumerate(zip(observations, starts, strict=True)):
        if is_fresh or not step:
            twin = copy.deepcopy(module)
            memory = [torch.zeros(2, 1, UNITS) for _ in MEMORIES.get(type(module), "")]
        with torch.no_grad():
            result = twin(torch.tensor(seen[None]), *memory)
        action, *memory = result if memory else [result]
        actions.append(action[0].numpy())
    return np.array(actions)


def noise(seed, steps=5, lanes=LANES):
    return np.random.default_rng(seed).normal(size=(steps, lanes, INPUTS)).astype(np.float32)


@pytest.fixture(scope="module", params=CASES, ids=lambda case: case[0].__name__ + case[1])
def case(request, tmp_path_factory):
    kind, suffix, lanes = request.param
    module, path = seeded(kind), tmp_path_factory.mktemp("files") / f"policy{suffix}"
    if suffix == ".pt":
        save_script(module, path)
    else:
        names = MEMORIES.get(kind, "")
        memory = {f"{name}_in": torch.zeros(2, 1, UNITS) for name in names}
        outputs = ["actions", *(f"{name}_out" for name in names)]
        save_onnx(module, path, {"obs": torch.zeros(1, INPUTS), **memory}, outputs)
    return module, fitted(path), lanes


def test_each_lane_plays_as_the_module_alone_and_forgets_at_a_start(case):
    module, actor, lanes = case
    seen, starts = noise(0), np.random.default_rng(1).random((5, LANES)) < 0.3
    actions = play(actor, seen, starts)
    for lane in range(0, LANES, 9):
        expected = by_torch(module, seen[:, lane], starts[:, lane])
        np.testing.assert_allclose(actions[:, lane], expected, atol=1e-5)
    assert isinstance(actor._lanes, lanes or object)
    assert (actor.input_size, actor.output_size) == (INPUTS, ACTIONS)


def test_a_lanes_bits_depend_on_neither_its_place_nor_its_neighbours(case):
    _, actor, _ = case
    own = noise(0, steps=2, lanes=1)
    everywhere = play(actor, own.repeat(LANES, axis=1))
    assert (everywhere == everywhere[:, :1]).all()
    for lane in 0, 1, 31, 62, 63:
        seen = noise(lane + 1, steps=2)
        seen[:, lane - 1], seen[:, lane] = np.nan, own[:, 0]
        assert (play(actor, seen)[:, lane] == everywhere[:, 0]).all()


def test_threads_and_pickled_twins_give_the_same_bits(case):
    _, actor, _ = case
    inputs = [noise(seed, steps=20, lanes=4) for seed in range(4)]
    expected = [play(actor, seen) for seen in inputs]
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(play, [actor] * 4, inputs)), expected)
    np.testing.assert_array_equal(play(pickle.loads(pickle.dumps(actor)), inputs[0]), expected[0])


def test_predict_carries_the_memory_in_state(case):
    module, actor, _ = case
    seen, starts = noise(0)[:, 0], [False, False, False, True, False]
    state, actions = None, []
    for observation, is_fresh in zip(seen, starts, strict=True):
        action, state = actor.predict(observation, state, np.array([is_fresh]))
        actions.append(action)
    np.testing.assert_allclose(actions, by_torch(module, seen, starts), atol=1e-5)
    assert (state is not None) == actor.is_recurrent
    assert actor.predict(seen)[0].shape == (5, ACTIONS)
    with pytest.raises(ValueError, match=r"shape \(5,\), got \(4,\)"):
        actor.predict(np.zeros(4))


def test_sizes_that_disagree_are_refused_with_both_and_the_layout(case):
    path = case[1].path
    with pytest.raises(ValueError, match=r"takes 5 numbers, .* has 6 numbers\. The terms are so"):
        fitted(path, box(6))
    with pytest.raises(ValueError, match=r"gives 3 numbers, .* has 2\. The terms are so"):
        fitted(path, action_space=box(2))


def test_a_memory_that_is_seldom_written_stays_in_its_lane(tmp_path):
    module = seeded(nets.Latching)
    actor = fitted(save_script(module, tmp_path / "policy.pt"))
    seen, starts = noise(0, lanes=2), np.zeros((5, 2), bool)
    seen[1, 0], starts[3, 0] = 60, True
    actions = play(actor, seen, starts)
    for lane in range(2):
        expected = by_torch(module, seen[:, lane], starts[:, lane])
        np.testing.assert_allclose(actions[:, lane], expected, atol=1e-4)


def test_a_memory_that_was_saved_in_use_is_reset(tmp_path):
    module = seeded(nets.Buffered)
    seen = noise(0, lanes=1)
    expected = by_torch(module, seen[:, 0], [False] * 5)
    module.hidden_state += 1
    actor = fitted(save_script(module, tmp_path / "policy.pt"))
    np.testing.assert_allclose(play(actor, seen)[:, 0], expected, atol=1e-5)


@pytest.mark.parametrize("save", [save_onnx, save_script])
def test_a_random_network_is_refused(save, tmp_path):
    with pytest.raises(ValueError, match="draws random numbers"):
        fitted(save(nets.Noisy(), tmp_path / "policy"))


def linear(weights):
    layer = nn.Linear(len(weights[0]), len(weights), bias=False)
    layer.weight.data = torch.tensor(weights, dtype=torch.float32)
    return layer


@pytest.fixture
def lean(tmp_path):
    scores = linear([[0, 0, 0, 0], [0, 0, 1, 0.25]])
    return save_onnx(scores, tmp_path / "lean.onnx", {"input": torch.zeros(1, 4)})


def test_a_path_is_a_policy_in_python_and_at_the_command_line(lean, tmp_path):
    script = save_script(linear([[0, 0, 0, 0], [0, 0, 1, 0.25]]), tmp_path / "lean.pt")
    policies = {"path": lean, "text": str(script), "hand": lambda o: int(o[2] + 0.25 * o[3] > 0)}
    report = robust_gym.sweep(policies, "CartPole-v1", {"action_delay": [3]}, episodes=3)
    lengths = report.episodes.groupby("policy").length.agg(tuple)
    assert lengths["path"] == lengths["text"] == lengths["hand"]

    options = ["--grid", "action_delay=3", "--episodes", "3", "--output", str(tmp_path / "out")]
    app(["sweep", "CartPole-v1", str(lean), str(script), *options], standalone_mode=False)
    found = pd.read_csv(tmp_path / "out/episodes.csv").groupby("policy").length.agg(tuple)
    assert list(found) == [lengths["hand"]] * 2


@pytest.mark.slow
def test_an_sb3_zip_with_a_networks_suffix_still_opens_as_a_zip(tmp_path):
    PPO("MlpPolicy", "CartPole-v1").save(tmp_path / "ppo.pt")
    ((policy,),) = Loader().load([str(tmp_path / "ppo.pt")]).values()
    assert isinstance(policy.model, PPO)


@pytest.mark.slow
def test_workers_play_a_file(lean):
    grid = {"action_delay": [2, 3]}
    one, two = (robust_gym.sweep(lean, "CartPole-v1", grid, episodes=3, n_jobs=n) for n in (1, 2))
    pd.testing.assert_frame_equal(one.episodes, two.episodes)


def test_one_loaded_policy_can_have_two_names(lean):
    policy = load_policy(lean)
    report = robust_gym.sweep({"a": policy, "b": policy}, "CartPole-v1", worlds=[{}], episodes=1)
    assert set(report.episodes.policy) == {"a", "b"}
    assert policy.name == "lean"


def test_scores_count_only_if_there_is_one_for_each_action(lean):
    actor = fitted(lean, box(4), spaces.Discrete(2, start=5))
    assert play(actor, [[[0, 0, 1, 0], [0, 0, -1, 0]]]).tolist() == [[6, 5]]
    with pytest.raises(ValueError, match="one integer, or 3 scores"):
        fitted(lean, box(4), spaces.Discrete(3))


def test_a_box_action_is_clipped(lean):
    assert play(fitted(lean, box(4), box(2, bound=2)), [[[0, 0, 9, 0]]]).tolist() == [[[0, 2]]]


def test_a_discrete_observation_is_one_hot_for_an_input_of_that_width(lean):
    actor = fitted(lean, spaces.Discrete(4), box(2))
    assert play(actor, [[3, 2, 0]])[0, :, 1].tolist() == [0.25, 1, 0]


def test_an_input_without_a_batch_axis(tmp_path):
    path = save_onnx(linear([[1, 2], [3, 4]]), tmp_path / "p.onnx", {"obs": torch.zeros(2)})
    assert play(fitted(path, box(2), box(2)), [[[1, 0], [0, 1]]]).tolist() == [[[1, 3], [2, 4]]]


class Two(nn.Module):
    def forward(self, a, b):
        return a - b, a + b


def test_several_inputs_and_outputs_go_by_name_or_are_refused(tmp_path):
    inputs = {"a": torch.zeros(1, 1), "b": torch.zeros(1, 1)}
    path = save_onnx(Two(), tmp_path / "two.onnx", inputs, ["value", "actions"])
    actor = fitted(path, spaces.Dict(b=box(1), a=box(1)), box(1))
    assert play(actor, [[{"a": [5], "b": [2]}]]).item() == 7
    with pytest.raises(ValueError, match=r"inputs \['a', 'b'\], but there is one observation"):
        fitted(path, box(2), box(1))
    with pytest.raises(ValueError, match=r"the keys \['a', 'c'\]"):
        fitted(path, spaces.Dict(a=box(1), c=box(1)), box(1))
    with pytest.raises(ValueError, match=r"outputs \['x', 'y'\], and does not say which"):
        load_policy(save_onnx(Two(), path, inputs, ["x", "y"]))


class WithItsLatents(nn.Module):
    def forward(self, x):
        return 2 * x, (x + 1, x + 2)


class WithNoAction(nn.Module):
    def forward(self, x):
        return ((x, x),)


def test_the_only_tensor_in_a_scripts_tuple_is_the_action(tmp_path):
    actor = fitted(save_script(WithItsLatents(), tmp_path / "a.pt"), box(1), box(1))
    assert play(actor, [[[3]]]).item() == 6
    with pytest.raises(ValueError, match=r"must return a tensor of actions, but gave a tuple$"):
        fitted(save_script(WithNoAction(), tmp_path / "b.pt"), box(1), box(1))


class AsInSb3sManual(nn.Module):
    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, observation):
        return self.network(observation, deterministic=True)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("env_id", ["Pendulum-v1", "CartPole-v1", "FrozenLake-v1"])
@pytest.mark.parametrize("suffix", [".onnx", ".pt"])
def test_the_export_in_sb3s_manual_plays_as_its_model(env_id, suffix, tmp_path):
    model = PPO("MlpPolicy", env_id, seed=0)
    model.policy.action_net.weight.data *= 1000  # so that some actions are clipped
    model.observation_space.seed(0)
    seen = np.array([model.observation_space.sample() for _ in range(20)])
    module, path = AsInSb3sManual(model.policy), tmp_path / f"ppo{suffix}"
    if suffix == ".onnx":
        save_onnx(module, path, {"input": torch.tensor(seen[:1])}, [])
    else:
        torch.jit.trace(module, torch.tensor(seen[:1])).save(path)
    actor = fitted(path, model.observation_space, model.action_space)
    expected = model.predict(seen, deterministic=True)[0]
    np.testing.assert_allclose(play(actor, [seen])[0], expected, atol=1e-4)


@pytest.mark.parametrize("agent", [SAC, TD3])
def test_an_sb3_actor_without_its_rescaling_is_refused(agent, tmp_path):
    model = agent("MlpPolicy", "Pendulum-v1", buffer_size=1, policy_kwargs={"net_arch": [4]})
    actor = AsInSb3sManual(model.actor) if agent is SAC else model.actor
    path = save_onnx(actor, tmp_path / "a.onnx", {"x": torch.zeros(1, 3)})
    assert fitted(path, box(3), box(1, bound=1)).output_size == 1
    with pytest.raises(ValueError, match="without their rescaling"):
        fitted(path, box(3), gym.make("Pendulum-v1").action_space)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("suffix", [".onnx", ".pt"])
@pytest.mark.parametrize(
    ("layers", "bound"),
    [
        ({"mu": torch.nn.Linear(3, 1)}, 2),
        ({"body": torch.nn.Linear(3, 4), "mu": torch.nn.Sequential(torch.nn.Linear(4, 1))}, 2),
        ({"mu": torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.Linear(4, 1))}, 100),
    ],
)
def test_a_layer_named_mu_does_not_make_a_network_sb3s(layers, bound, suffix, tmp_path):
    module = torch.nn.Sequential(OrderedDict(**layers, squash=torch.nn.Tanh()))
    path = tmp_path / f"own{suffix}"
    if suffix == ".onnx":
        save_onnx(module, path, {"x": torch.zeros(1, 3)})
    else:
        torch.jit.script(module).save(path)
    assert fitted(path, box(3), box(1, bound=bound)).output_size == 1


@pytest.mark.parametrize(
    ("kind", "size", "cause"), [(1, 10**15, "the limit is 10,000,000"), (0, 2, "not an array")]
)
def test_a_memory_that_cannot_be_made_is_refused(kind, size, cause, tmp_path):
    def port(name, kind=1, size=3):
        return onnx.helper.make_tensor_value_info(name, kind, [1, size])

    inputs, outputs = [port("obs"), port("h_in", kind, size)], [port("actions"), port("h_out")]
    graph = onnx.helper.make_graph([], "g", inputs, outputs)
    onnx.save(onnx.helper.make_model(graph), tmp_path / "a.onnx")
    with pytest.raises(ValueError, match=cause):
        load_policy(tmp_path / "a.onnx")


def test_metadata_and_weights_beside_the_file(lean):
    model = onnx.load(lean)
    onnx.helper.set_model_props(model, {"joint_names": "hip,knee"})
    onnx.save(model, lean, save_as_external_data=True, location="lean.onnx.data", size_threshold=0)
    policy = load_policy(lean)
    assert policy.metadata == {"joint_names": "hip,knee"}

    lean.with_name("lean.onnx.data").write_bytes(b"short")
    with pytest.raises(ValueError, match=r"weights beside .* cannot be read"):
        load_policy(lean)
    lean.with_name("lean.onnx.data").unlink()
    with pytest.raises(FileNotFoundError, match=r"lean\.onnx\.data, which is missing"):
        load_policy(lean)
    assert pickle.loads(pickle.dumps(policy)).predict([0, 0, 1, 4])[0].tolist() == [0, 2]


def cut_short(path, save):
    path.write_bytes(save(nets.Mlp(), path).read_bytes()[:300])


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda path: None, "There is no policy file"),
        (lambda path: path.touch(), "neither an ONNX nor a TorchScript"),
        (lambda path: path.write_text("<html>Not found</html>"), "neither an ONNX"),
        (lambda path: path.write_text("version https://git-lfs.github.com/spec/v1\n"), "Git LFS"),
        (lambda path: torch.save(nets.Mlp().state_dict(), path), "is a checkpoint"),
        (lambda path: PPO("MlpPolicy", "CartPole-v1").save(path), "is an SB3 model"),
        (lambda path: cut_short(path, save_onnx), "is damaged"),
        (lambda path: cut_short(path, save_script), "is damaged"),
        (lambda path: save_script(nets.Gru(), path), r"it takes \['obs', 'h'\]"),
    ],
)
def test_a_file_that_is_no_policy_gives_one_line(write, cause, tmp_path):
    write(tmp_path / "policy.pt")
    with pytest.raises((ValueError, FileNotFoundError), match=cause) as caught:
        robust_gym.sweep(tmp_path / "policy.pt", "CartPole-v1", worlds=[{}])
    assert "\n" not in str(caught.value)
    assert "policy.pt" in str(caught.value)


def test_a_missing_onnxruntime_names_the_extra(lean, monkeypatch):
    monkeypatch.delitem(sys.modules, "robust_gym.policies.onnx_file", raising=False)
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(ImportError, match=r"robust-gym\[robots\]"):
        load_policy(lean)
