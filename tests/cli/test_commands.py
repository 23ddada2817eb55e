import re
import shlex
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch as th
import typer
from PIL import Image
from stable_baselines3 import PPO

from robust_agents import Policy
from robust_agents.cli.main import COMMANDS, app, main
from robust_gym import Report, sweep
from robust_gym.analysis.criterion import Criterion
from robust_gym.analysis.methods.baseline import settle_the_threshold
from robust_gym.analysis.study import set_up
from robust_gym.envs import IDS
from robust_gym.evaluation.simulator import Options
from tests.evaluation.test_worlds import FORE, UPPER
from tests.helpers import CARTPOLE, balance, echo, lean, python
from tests.test_agent_contract import AGENTS

SCALES = "tests.evaluation.test_worlds:Scales"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command line in an empty folder, and returns its output or its error message."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(line, fails=False):
        monkeypatch.setattr(sys, "argv", ["robust-gym", *shlex.split(line)])
        with pytest.raises(SystemExit) as stop:
            main()
        output = capsys.readouterr()
        assert bool(stop.value.code) == fails, (stop.value.code, output)
        return str(stop.value.code) + output.err if fails else output.out

    return run


def test_help_loads_nothing_heavy():
    done = python("-X", "importtime", "-m", "robust_agents.cli", "--help")
    assert all(command in done.stdout for command in ("envs", "train", "sweep", "solve", "record"))
    assert not {"torch", "numba", "pandas", "matplotlib"} & set(done.stderr.split())


def test_envs(run):
    output = run("envs")
    assert all(env_id in output for env_id in IDS)
    assert "length_scale     1.0      a number in (0, inf)" in output


@pytest.mark.parametrize("agent", AGENTS, ids=lambda agent: agent.name)
@pytest.mark.slow
def test_train_and_sweep_take_every_agent(run, agent):
    rollout = (
        "--set n_envs=2 --set n_steps=15 --set batch_size=30" if "n_steps" in agent.settings else ""
    )
    run(f"train {agent.name} {agent.env} --steps 30 --set radius=0.25 --seed 3 {rollout}")
    model = Policy.load("model.zip").model
    assert (type(model), model.radius, model.seed, model.num_timesteps) == (agent.cls, 0.25, 3, 30)
    assert "first_fail" in run(
        f"sweep {agent.env} model.zip --grid action_noise=0,0.5 --episodes 2 --threshold 1"
    )


def test_without_the_envs_own_threshold_a_sweep_takes_the_audits(run):
    line = f"sweep {CARTPOLE} tests.helpers:balance --grid force_scale=1 --episodes 2"
    ranges = {"force_scale": (0.9, 1.1)}
    with set_up(
        balance, CARTPOLE, ranges, Criterion.read(), 0, Options(max_episode_steps=30)
    ) as setup:
        audits = settle_the_threshold(setup).setup.criterion.threshold
    assert 26 < audits < 30
    assert f"falls below {audits:g}:" in run(f"{line} --max-episode-steps 30")
    assert "cannot be told from a random one" in run(f"{line} --max-episode-steps 3")


def test_sweep_names_runs_output_and_overwriting(run):
    settings = "--set n_steps=16 --set batch_size=16 --set \"policy_kwargs={'net_arch': [4]}\""
    run(f"train ppo CartPole-v1 --steps 16 {settings} --randomize length_scale=0.5,2 --output a")
    models = "=A1=a.zip =A1=a.zip [bold]=a.zip a.zip"
    line = f"sweep {CARTPOLE} {models} --grid force_scale=0.5,1 --episodes 2 --output out"
    output = run(line)
    assert all(text in output for text in ("=A1", "[bold]", "below 475"))
    runs = Report.load("out").episodes.groupby("policy", sort=False)["run"].nunique()
    assert runs.to_dict() == {"=A1": 2, "[bold]": 1, "a": 1}
    assert Path("out/robustness.png").exists()
    assert "--overwrite" in run(line, fails=True)
    assert "below 3" in run(
        f"{line} --overwrite --threshold 3 --cross --grid action_noise=0 --stochastic"
    )
    assert "--overwrite" in run("train ppo CartPole-v1 --output a.zip", fails=True)


class Interrupted(PPO):
    def train(self):
        raise KeyboardInterrupt


def test_an_interrupted_training_keeps_its_model(run):
    run(f"train {__name__}:Interrupted CartPole-v1 --set n_steps=64", fails=True)
    assert Policy.load("model-interrupted-64.zip").model.num_timesteps == 64
    Path("model-interrupted-64.zip").write_bytes(b"mine")
    run(f"train {__name__}:Interrupted CartPole-v1 --set n_steps=64", fails=True)
    assert Path("model-interrupted-64.zip").read_bytes() == b"mine"
    assert Policy.load("model-interrupted-64-2.zip").model.num_timesteps == 64


def test_solve(run):
    output = run("solve RobustChain-v0 --divergence kl --radius 0.5")
    assert all(value in output for value in ("1.112", "0.307101"))
    run("solve FrozenLake-v1 --horizon inf --gamma 0.9 --param action_noise=0.1 --plot plan.png")
    assert Image.open("plan.png").width


def test_record(run):
    PPO("MlpPolicy", CARTPOLE, seed=0).save("model")
    run(f"record {CARTPOLE} model.zip --shift length_scale=2 --steps 6")
    gif = Image.open("policy.gif")
    left, right = (gif.convert("RGB").crop((x, 40, x + 360, 280)).tobytes() for x in (0, 364))
    assert gif.n_frames == 4
    assert left != right


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train RFLVT CartPole-v1 --output x", "Did you mean 'RFLTV'"),
        ("train RFLTV CartPole-v1 --output x --set raduis=1", "Did you mean 'radius'"),
        ("train SAC CartPole-v1 --output x", "only supports"),
        ("train PPO Cartpole-v1 --output x", "not registered"),
        ("train PPO absent:make --output x", "Cannot import 'absent:make'"),
        ("train PPO CartPole-v1 --output x --set gamma", "NAME=VALUE"),
        ("sweep CartPole-v1 model.zip --grid wind=1", "force_scale"),
        ("sweep CartPole-v1 model.zip --grid 'force_scale=1;2'", "between commas"),
        ("sweep Acrobot-v1 model.zip --grid force_scale=1", "observation_space"),
        ("sweep CartPole-v1 cut.zip --grid force_scale=1", "cut.zip is corrupt"),
        ("sweep CartPole-v1 absent.zip --grid force_scale=1", "no model at"),
        ("sweep tests.helpers:Echo echo.zip --grid action_noise=0 --episodes 1", "not ended"),
        ("solve CartPole-v1", "not tabular"),
        ("record tests.helpers:Echo echo.zip --shift action_noise=1", "rgb_array"),
    ],
)
def test_errors_name_their_cause(run, line, message):
    PPO("MlpPolicy", CARTPOLE).save("model")
    PPO("MlpPolicy", echo()).save("echo")
    Path("cut.zip").write_bytes(Path("model.zip").read_bytes()[:5000])
    assert message in run(line, fails=True)


def wants_too_much_numpy(observation):
    return np.empty(2**60, np.uint8)


def wants_too_much_torch(observation):
    return th.empty(2**60, dtype=th.uint8)


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_running_out_of_memory_takes_one_line(run, library):
    line = f"sweep {CARTPOLE} {__name__}:wants_too_much_{library} --grid force_scale=1"
    message = run(line, fails=True).partition("\r")[0].strip()  # the progress bar follows
    assert re.fullmatch(r"Error: out of memory \(.+\)\. Lower --jobs or --episodes\.", message)


def test_each_command_advises_only_its_own_options():
    commands = typer.main.get_command(app).commands.values()
    for command, advice in zip(commands, COMMANDS.values(), strict=True):
        own = {flag for option in command.params for flag in option.opts}
        assert set(re.findall(r"--[\w-]+", advice)) <= own, command.name


def blind():
    """Fails to render in the words of MuJoCo without a screen."""

    def render():
        raise RuntimeError("an OpenGL platform library has not been loaded into this process\nmore")

    env = gym.make(CARTPOLE, render_mode="rgb_array")
    env.render = render
    return env


def test_a_missing_opengl_context_takes_one_line(run):
    message = run(f"record {__name__}:blind tests.helpers:lean --shift force_scale=2", fails=True)
    assert re.fullmatch(r"Error: Cannot render, .*OpenGL context .+MUJOCO_GL=egl.+", message)
    assert not list(Path().iterdir())


class Swing:
    """Pushes left, then right, and so on. Without its `reset` it cannot act."""

    def reset(self):
        self.action = 1

    def __call__(self, observation):
        self.action = 1 - self.action
        return self.action


def test_controllers_are_named_by_function_or_class(run):
    names = f"tests.helpers:lean swing={__name__}:Swing"
    run(f"sweep {CARTPOLE} {names} --grid force_scale=0.5,1 --episodes 2 --output out")
    policies = {"tests.helpers:lean": lean, "swing": Swing()}
    expected = sweep(policies, CARTPOLE, {"force_scale": [0.5, 1]}, episodes=2)
    assert Report.load("out").episodes.equals(expected.episodes)
    for policy, message in (
        ("tests.helpers:DeepSea", "made with no arguments"),
        ("tests.helpers:absent", "Cannot import"),
        ("tests.helpers:CARTPOLE", "must have a `predict`"),
        ("tests.helpers:lean --history 2", "for zips alone"),
    ):
        assert message in run(f"sweep {CARTPOLE} {policy} --grid force_scale=1", fails=True)


def test_a_part_in_a_grid(run):
    start = f"sweep {SCALES} tests.evaluation.test_worlds:rest --episodes 2"
    output = run(f"{start} --grid 'mass_scale:{UPPER}=1,3' --output out")
    assert f"mass_scale:{UPPER}" in output
    assert list(Report.load("out").summary()["mean"]) == pytest.approx([5, 9])
    assert f"Valid: {UPPER}, {FORE}" in run(f"{start} --grid mass_scale:torso=2", fails=True)


def test_envs_lists_parts_only_when_asked(run):
    assert "mass_scale:" not in run(f"envs {SCALES}")
    lines = {line.strip() for line in run(f"envs {SCALES} RobustHopper-v0 --parts").splitlines()}
    assert lines >= {f"mass_scale:{part}" for part in (UPPER, FORE, "torso", "foot")}
    assert "obs_noise:0 to obs_noise:10" in lines
