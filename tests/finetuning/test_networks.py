import numpy as np
import onnx
import pytest
import torch as th
from gymnasium import spaces
from stable_baselines3 import PPO

from robust_agents import export
from robust_agents.finetuning import operators
from robust_agents.finetuning.network import UnreadableError
from robust_agents.finetuning.originals import recognize
from robust_gym.policies.actor import Interface
from tests.finetuning import graphs
from tests.finetuning.graphs import ACTIONS, INPUTS, node, outputs_of, saved, stored_in
from tests.policies import networks

SEEN = spaces.Box(-np.inf, np.inf, (INPUTS,))
CONTINUOUS = Interface(SEEN, spaces.Box(-9, 9, (ACTIONS,)))
DISCRETE = Interface(SEEN, spaces.Discrete(ACTIONS))
OBSERVATIONS = np.random.default_rng(1).normal(size=(20, INPUTS)).astype("f4")
LAYERS = {"w0", "b0", "w1", "b1"}
ACTIVATIONS = "Elu Relu Tanh Sigmoid Selu LeakyRelu Softplus Softsign Gelu Mish Celu"
FORMS = {
    "rsl_rl": graphs.rsl_rl(),
    "a batch of 4": graphs.rsl_rl(batch=4),
    **{name: graphs.rsl_rl(name, opset=20) for name in ACTIVATIONS.split()},
    **{
        form.__name__: form()
        for form in (
            *(graphs.brax, graphs.hidden_one, graphs.no_batch),
            *(graphs.in_constants, graphs.in_doubles, graphs.clipped),
        )
    },
}


def given_by(network, observations=OBSERVATIONS):
    return network(th.from_numpy(observations)).detach().numpy()


def train_a_little(network, observations=OBSERVATIONS, steps=4):
    """Raises its lowest output."""
    optimizer = th.optim.Adam(network.parameters(), 0.05)
    lowest = given_by(network, observations).mean(axis=0).argmin()
    for _ in range(steps):
        optimizer.zero_grad()
        (-network(th.from_numpy(observations))[:, lowest].mean()).backward()
        optimizer.step()


def trained_and_written(path, interface, observations=OBSERVATIONS):
    original = recognize(path)
    network = original.read(interface)
    train_a_little(network, observations)
    original.write(network, new := path.with_name("new.onnx"))
    return network, new


@pytest.mark.parametrize("form", FORMS)
def test_a_file_is_read_exactly_and_comes_back_with_only_its_layers_changed(form, tmp_path):
    path = saved(old := FORMS[form], tmp_path / "old.onnx")
    found = given_by(recognize(path).read(CONTINUOUS))
    np.testing.assert_allclose(found, outputs_of(path, OBSERVATIONS), rtol=0, atol=1e-5)

    network, written = trained_and_written(path, CONTINUOUS)
    np.testing.assert_allclose(given_by(network), outputs_of(written, OBSERVATIONS), atol=1e-5)
    onnx.checker.check_model(new := onnx.load(written))
    before, after = stored_in(old), stored_in(new)
    assert {name for name in before if not np.array_equal(before[name], after[name])} == LAYERS
    assert {k: (v.shape, v.dtype) for k, v in after.items()} == {
        k: (v.shape, v.dtype) for k, v in before.items()
    }
    assert (new.graph.input, new.graph.output) == (old.graph.input, old.graph.output)
    assert (new.opset_import, new.ir_version) == (old.opset_import, old.ir_version)
    assert new.metadata_props == old.metadata_props


def test_weights_beside_the_file_come_back_inside_it(tmp_path):
    """As mjlab writes them."""
    path, data = tmp_path / "old.onnx", tmp_path / "old.onnx.data"
    model = graphs.rsl_rl(opset=18)
    onnx.save(model, path, save_as_external_data=True, location=data.name, size_threshold=0)
    before = data.read_bytes()
    network, written = trained_and_written(path, CONTINUOUS)
    assert data.read_bytes() == before
    data.unlink()
    np.testing.assert_allclose(given_by(network), outputs_of(written, OBSERVATIONS), atol=1e-5)


@pytest.mark.parametrize(
    "model", [graphs.rsl_rl(), graphs.chances(), graphs.chances("LogSoftmax"), graphs.index()]
)
def test_a_discrete_head_is_trained_on_its_scores(model, tmp_path):
    path, plain = saved(model, tmp_path / "old.onnx"), saved(graphs.rsl_rl(), tmp_path / "p.onnx")
    scores = given_by(recognize(path).read(DISCRETE))
    np.testing.assert_allclose(scores, outputs_of(plain, OBSERVATIONS), atol=1e-5)
    network, written = trained_and_written(path, DISCRETE)
    found = outputs_of(written, OBSERVATIONS)
    chosen = found[:, 0] if found.shape[1] == 1 else found.argmax(axis=1)
    assert chosen.tolist() == given_by(network).argmax(axis=1).tolist()
    assert chosen.tolist() != scores.argmax(axis=1).tolist()


def test_an_action_at_its_bound_can_leave_it(tmp_path):
    network = recognize(saved(graphs.clipped(1e-4), tmp_path / "old.onnx")).read(CONTINUOUS)
    actions = network(th.from_numpy(OBSERVATIONS))
    assert actions.abs().detach().numpy() == pytest.approx(1e-4, abs=1e-6)
    actions.sum().backward()
    assert network.weights[network.names.index("b1")].grad.tolist() == [20] * ACTIONS


def test_a_tensor_that_a_normaliser_shares_stays_frozen(tmp_path):
    """Torch's exporter stores equal tensors once."""
    stored = graphs.weights(INPUTS)
    del stored["mean"]
    nodes = [node("Identity", ["b1"], ["mean"]), *graphs.mlp()]
    path = saved(graphs.graph(nodes, stored, [(1, INPUTS)] * 2), tmp_path / "old.onnx")
    assert set(recognize(path).read(Interface(SEEN, SEEN)).names) == LAYERS - {"b1"}


class TwoRowHead(th.nn.Module):
    """A last layer with two rows for each action, as for a spread that depends on the state."""

    def __init__(self, action_of):
        super().__init__()
        self.layer, self.action_of = th.nn.Linear(INPUTS, 2 * ACTIONS), action_of

    def forward(self, observation):
        return self.action_of(self.layer(observation).unflatten(-1, (2, ACTIONS)))


def mean_of_a_beta(rows):
    alpha, beta = (th.nn.functional.softplus(row) + 1 for row in rows.unbind(-2))
    return 2 * alpha / (alpha + beta) - 1


@pytest.mark.parametrize(
    "action_of", [lambda rows: rows[..., 0, :], lambda rows: rows[..., 0, :].tanh(), mean_of_a_beta]
)
def test_each_of_rsl_rls_heads_is_read_and_written(action_of, tmp_path):
    example = {"obs": th.zeros(1, INPUTS)}
    path = networks.save_onnx(TwoRowHead(action_of), tmp_path / "old.onnx", example)
    network, written = trained_and_written(path, CONTINUOUS)
    np.testing.assert_allclose(given_by(network), outputs_of(written, OBSERVATIONS), atol=1e-5)
    assert not np.allclose(given_by(network), outputs_of(path, OBSERVATIONS))


class AsInTheManual(th.nn.Module):
    def __init__(self, policy):
        super().__init__()
        self.policy = policy

    def forward(self, observation):
        return self.policy(observation, deterministic=True)


@pytest.mark.parametrize("env", ["Pendulum-v1", "CartPole-v1"])
@pytest.mark.parametrize("exporter", ["SB3's manual", "ours"])
def test_an_sb3_export_is_read_and_written(exporter, env, tmp_path):
    model = PPO("MlpPolicy", env, seed=0, policy_kwargs={"net_arch": [6]})
    observations, path = OBSERVATIONS[:, : model.observation_space.shape[0]], tmp_path / "old.onnx"
    if exporter == "ours":
        export(model, path)
    else:
        networks.save_onnx(
            AsInTheManual(model.policy), path, {"input": th.tensor(observations[:1])}, ()
        )
    interface = Interface(model.observation_space, model.action_space)
    network, written = trained_and_written(path, interface, observations)
    found = given_by(network, observations)
    expected = found if env == "Pendulum-v1" else found.argmax(axis=1)[:, None]
    np.testing.assert_allclose(outputs_of(written, observations), expected, atol=1e-5)
    assert not np.allclose(outputs_of(path, observations), expected)
    assert not [name for name in network.names if "value" in name]


def test_an_operator_that_is_read_wrongly_is_caught(tmp_path, monkeypatch):
    monkeypatch.setitem(operators.OPERATORS, "Elu", lambda x: th.nn.functional.elu(x, 1.001))
    with pytest.raises(UnreadableError, match="read wrongly"):
        recognize(saved(graphs.rsl_rl(), tmp_path / "old.onnx")).read(CONTINUOUS)


def with_a_listed_bias():
    stored = graphs.weights()
    bias = node("Constant", [], ["b1"], value_floats=stored.pop("b1").tolist())
    return graphs.graph([bias, *graphs.mlp()], stored)


@pytest.mark.parametrize(
    ("model", "interface", "message"),
    [
        (graphs.rsl_rl("Sin"), CONTINUOUS, "the operator Sin"),
        (graphs.threshold(), Interface(SEEN, spaces.Discrete(2)), "no gradient"),
        (with_a_listed_bias(), CONTINUOUS, "cannot be written back"),
        (graphs.rsl_rl(), Interface(SEEN, spaces.MultiBinary(3)), "MultiBinary"),
        (
            graphs.graph([node("Tanh", ["obs"], ["actions"])], {}, [(1, INPUTS)] * 2),
            Interface(SEEN, SEEN),
            "no Gemm or MatMul",
        ),
    ],
)
def test_what_cannot_be_trained_is_refused(model, interface, message, tmp_path):
    with pytest.raises(UnreadableError, match=message):
        recognize(saved(model, tmp_path / "old.onnx")).read(interface)
