import json
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch as th
from stable_baselines3 import PPO
from typer.testing import CliRunner

from robust_agents import Policy, repair
from robust_agents.cli.main import app
from robust_agents.finetuning import repairing, scoring, side_effects, training
from robust_agents.finetuning.network import UnreadableError
from robust_gym import load_policy, robots
from robust_gym.core.run_folder import run_folder
from tests.finetuning import graphs, toys
from tests.finetuning.toys import RANGES, REQUIRE, aim, choose, upright
from tests.helpers import FIXTURES, first_or_study
from tests.page.reading import codes_of, text_of
from tests.policies import networks

RESULTS = ["compare.html", "compare.json", "policy.onnx"]
STATE = Path("out/unfinished-repair/work/state.pt")
SMALL = {"total_timesteps": 768, "episodes": 50, "n_jobs": 1, "progress": False}
BRIEF = {"total_timesteps": 128, "episodes": 4}
COMMAND = (
    "repair tests.finetuning.toys:aim {} --range wind=-1,1 --require episode_return>=0.6 --jobs 1 "
    "--steps {} --episodes {}"
)


class Killed(BaseException):
    pass


def kill(*_, **__):
    raise Killed


@pytest.fixture(autouse=True)
def _small_and_in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    toys.shrink(monkeypatch)
    upright("old.onnx")


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """A repair that nothing disturbed."""
    folder = tmp_path_factory.mktemp("whole")
    with pytest.MonkeyPatch.context() as patch:
        toys.shrink(patch)
        return run(upright(folder / "old.onnx"), output=folder / "out")


def run(policy="old.onnx", env=aim, ranges=RANGES, require=REQUIRE, **arguments):
    return repair(policy, env, ranges, require, **SMALL | arguments)


def run_until(owner, name, **arguments):
    """It is killed as soon as this function has returned."""
    function = getattr(owner, name)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(owner, name, lambda *args, **kwargs: kill(function(*args, **kwargs)))
        with pytest.raises(Killed):
            run(**arguments)


def command(policy="old.onnx", steps=768, episodes=50, more=""):
    return CliRunner().invoke(app, f"{COMMAND.format(policy, steps, episodes)} {more}".split())


def contents(folder="out"):
    files = [path for path in Path(folder).rglob("[!.]*") if path.is_file()]
    return {str(path.relative_to(folder)): path.read_bytes() for path in sorted(files)}


def a_zip(path):
    model = PPO("MlpPolicy", aim(), seed=0, policy_kwargs={"net_arch": []})
    model.save(path)
    return model


def test_a_continuous_policy_learns_to_lean_into_the_wind(whole):
    assert whole.improved
    assert whole.comparison.old.share > 0.4
    assert whole.comparison.new.share < 0.1
    actions = graphs.outputs_of(whole.path, np.array([[-0.8, 0], [0, 0], [0.8, 0]]))
    assert actions[:, 0] == pytest.approx([-0.8, 0, 0.8], abs=0.3)
    assert whole.policy.path == whole.path
    assert list(contents(whole.path.parent)) == RESULTS
    assert whole.checkpoints["timesteps"].tolist() == [384, 768]
    assert whole.nominal.set_index("column").loc["episode_return", "old"] == 1
    assert "In the nominal world" in text_of(whole.path.with_name("compare.html"))
    assert "policy.onnx" in whole.reason


def test_a_discrete_policy_learns_when_to_change_its_action():
    old = upright(Path("old.onnx"), bias=(0.3, 0))
    before, fixed = old.read_bytes(), run(load_policy(old), choose)
    assert fixed.improved
    scores = graphs.outputs_of(fixed.path, np.array([[-0.8, 0], [0, 0], [0.8, 0]]))
    assert scores.argmax(axis=1).tolist() == [0, 0, 1]
    assert old.read_bytes() == before


def test_a_model_comes_back_as_a_model_and_is_itself_unchanged():
    model, wind = a_zip("old.zip"), np.array([0.8, 0], "f4")
    fixed = run(model)
    assert (type(fixed.policy), fixed.path) == (PPO, Path("out/policy.zip"))
    assert PPO.load(fixed.path).predict(wind, deterministic=True)[0] == pytest.approx(0.8, abs=0.3)
    assert model.predict(wind, deterministic=True)[0] == pytest.approx(0, abs=0.02)


def test_no_policy_is_written_where_training_cannot_help():
    fixed = run(env=partial(aim, matters=0), total_timesteps=128)
    assert (fixed.improved, fixed.policy, fixed.path) == (False, None, None)
    assert fixed.comparison.difference == 0
    assert "not shown to be lower" in fixed.reason
    assert list(contents()) == RESULTS[:2]


def test_a_checkpoint_beyond_the_tolerance_is_not_kept(monkeypatch):
    """The original is perfect in the nominal world, so any change is a loss there."""
    monkeypatch.setattr(training, "ROUNDS", 1)
    fixed = run(tolerance=0, **BRIEF)
    assert (fixed.improved, fixed.comparison, contents()) == (False, None, {})
    assert "within 0% of the original's" in fixed.reason
    assert (fixed.checkpoints["drift"] > 0).all()


@pytest.mark.parametrize(
    ("failures", "kept"), [((9, 4, 8), 1), ((9, 10, 3), 2), ((9, 11, 13), 1), ((0, 1, 1), 0)]
)
@pytest.mark.slow
def test_the_latest_checkpoint_near_the_fewest_failures_is_kept(failures, kept, monkeypatch):
    counts, bests, save = iter(failures), [], training.Trainer.save

    def scripted_score(*arguments):
        return scoring.score(*arguments)._replace(failures=next(counts))

    def note_the_best(trainer, *arguments):
        bests.append(trainer.progress.best)
        save(trainer, *arguments)

    monkeypatch.setattr(training, "ROUNDS", 3)
    monkeypatch.setattr(training, "score", scripted_score)
    monkeypatch.setattr(training.Trainer, "save", note_the_best)
    run(tolerance=1, episodes=4)
    assert [best is bests[-1] for best in bests].index(True) == kept


def test_a_policy_that_was_still_may_start_to_move_a_little():
    still, moving = (scoring.Score(0, {"shake": shake}, "") for shake in (0, 0.05))
    assert moving.drift(still) == pytest.approx(0.1)


def test_drift_is_the_worst_share_and_a_gait_may_only_get_calmer():
    def drift(*means):
        names = "episode_return", "shake", "power_w"
        old, new = (dict(zip(names, each, strict=True)) for each in ((-10, 2, 50), means))
        return scoring.Score(0, new, "").drift(scoring.Score(0, old, ""))

    assert drift(-12, 1, 55) == pytest.approx(0.2)
    assert drift(-5, 2.6, 55) == pytest.approx(0.3)
    assert drift(-5, 1, 25) == pytest.approx(-0.5)
    assert drift(np.nan, 1, 25) > 1e9


@pytest.mark.parametrize(("least", "reason"), [(-1, "None of 24 "), (2, "All 24 ")])
def test_ranges_in_which_nothing_fails_or_everything_does(least, reason):
    fixed = run(require=f"episode_return >= {least}")
    assert not fixed.improved
    assert fixed.reason.startswith(reason)
    assert not Path("out").exists()


def test_the_other_arguments_reach_the_comparison(capsys):
    Path("ranges.toml").write_text("version = 1\n[ranges]\nwind = [-0.9, 0.9]\n")
    more = {"max_episode_steps": 5, "info_keys": ["miss"], "seed": 3, "progress": True}
    fixed = run(ranges="ranges.toml", require=None, tolerance=9, **BRIEF | more)
    settings = fixed.comparison.report.settings
    assert (settings["seed"], settings["max_episode_steps"]) == (3, 5)
    assert tuple(settings["ranges"]["wind"]) == (-0.9, 0.9)
    assert "miss" in fixed.comparison.report.episodes
    (rule,) = json.loads(Path("out/compare.json").read_text())["require"]
    assert float(rule.removeprefix("episode_return >= ")) == pytest.approx(0.9, abs=0.05)
    assert "Repairing" in capsys.readouterr().err


@pytest.mark.slow
def test_the_seed_changes_the_training(whole):
    found = run(episodes=4, seed=1).checkpoints
    assert found["episode_return"].tolist() != whole.checkpoints["episode_return"].tolist()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"total_timesteps": 0}, "total_timesteps"),
        ({"tolerance": -0.1}, "tolerance"),
        ({"episodes": 1}, "episodes"),
        ({"seed": -1}, "seed"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"require": "mis <= 1"}, "mis"),
        ({"ranges": {"wind": (0.5, 1)}}, "must hold the nominal value"),
        ({"policy": np.sign}, "policy must be an ONNX file"),
        ({"output": "old.onnx"}, "output must be a folder"),
    ],
)
def test_a_bad_argument_is_refused_before_any_training(arguments, message, monkeypatch):
    monkeypatch.setattr(repairing, "Trainer", kill)
    with pytest.raises(ValueError, match=message):
        run(**arguments)


def recurrent():
    state = {name: th.zeros(2, 1, networks.UNITS) for name in ("h_in", "c_in")}
    inputs, outputs = {"obs": th.zeros(1, 2), **state}, ("actions", "h_out", "c_out")
    return networks.save_onnx(networks.seeded(networks.Lstm, 2, 1), "lstm.onnx", inputs, outputs)


def scripted():
    return networks.save_script(networks.seeded(networks.Mlp, 2, 1), "script.pt")


def with_a_sine():
    model = onnx.load("old.onnx")
    model.graph.node[0].output[0] = "head"
    model.graph.node.append(graphs.node("Sin", ["head"], ["actions"]))
    return graphs.saved(model, "sine.onnx")


@pytest.mark.parametrize(
    ("make", "cause"),
    [(recurrent, "operator LSTM"), (scripted, "TorchScript"), (with_a_sine, "operator Sin")],
)
def test_an_unreadable_file_is_refused_at_once_with_the_ranges(make, cause, monkeypatch):
    monkeypatch.setattr(toys.Aim, "step", kill)
    with pytest.raises(UnreadableError, match=cause) as refusal:
        run(make())
    assert "'wind': (-1" in str(refusal.value)
    assert "DomainRandomization(env, ranges)" in str(refusal.value)


@pytest.mark.parametrize("load", [str, Policy.load, PPO.load, load_policy])
def test_the_policy_to_repair_is_never_replaced(load):
    Path("out").mkdir()
    path = "out/policy.onnx" if load is load_policy else "out/policy.zip"
    (upright if load is load_policy else a_zip)(path)
    before = contents()
    with pytest.raises(ValueError, match="is an input"):
        run(load(path), overwrite=True)
    assert "is an input" in str(command(path, more="--overwrite").exception)
    assert contents() == before


@pytest.mark.parametrize("is_unfinished", [False, True])
@pytest.mark.parametrize("name", RESULTS)
def test_no_file_of_the_users_is_replaced(name, is_unfinished):
    if is_unfinished:
        run_until(training.Trainer, "save", **BRIEF)
    Path("out").mkdir(exist_ok=True)
    Path("out", name).write_text("mine")
    before = contents()
    with pytest.raises(FileExistsError, match=name):
        run(**BRIEF)
    assert contents() == before


@pytest.mark.slow
def test_nor_is_one_that_came_during_the_training(monkeypatch, whole):
    with monkeypatch.context() as patch:
        patch.setattr(
            repairing, "_fails_less", lambda _: Path("out/compare.html").write_text("mine")
        )
        with pytest.raises(FileExistsError, match=r"compare\.html"):
            run()
    Path("out/compare.html").rename("mine.html")
    assert Path("mine.html").read_text() == "mine"
    monkeypatch.setattr(training.Trainer, "_train", kill)  # that work was kept
    assert run().path.read_bytes() == whole.path.read_bytes()


def test_overwrite_leaves_no_earlier_policy_and_keeps_other_files(whole):
    shutil.copytree(whole.path.parent, "out")
    STATE.parent.mkdir(parents=True)
    STATE.write_text("damaged")
    STATE.parent.with_name("notes.txt").write_text("mine")
    assert not run(overwrite=True, tolerance=9, **BRIEF).improved
    assert list(contents()) == [*RESULTS[:2], "unfinished-repair/notes.txt"]


def test_a_repair_that_trains_nothing_leaves_no_earlier_result_of_either_kind(whole):
    shutil.copytree(whole.path.parent, "out")
    for name in RESULTS[:2]:
        Path("out", name).unlink()
    a_zip("old.zip")
    with pytest.raises(FileExistsError, match=r"policy\.onnx"):
        run("old.zip", require="episode_return >= -1")
    Path("out/policy.zip").write_text("an earlier release's")
    assert run("old.zip", require="episode_return >= -1", overwrite=True).reason.startswith("None")
    assert not contents()


def test_two_repairs_do_not_share_a_folder():
    with run_folder("out", "repair"), pytest.raises(BlockingIOError, match="Another run"):
        run()


@pytest.mark.parametrize(
    "moment",
    [
        (training.Trainer, "save"),
        pytest.param((repairing, "compare"), marks=pytest.mark.slow),
        (repairing, "_judge"),
    ],
)
def test_a_killed_repair_resumes_to_the_same_result(moment, whole, monkeypatch):
    run_until(*moment)
    rounds, train = [], training.Trainer._train
    monkeypatch.setattr(
        training.Trainer, "_train", lambda *args: rounds.append(args[1]) or train(*args)
    )
    fixed = run()
    assert rounds == ([1] if moment[1] == "save" else [])
    assert fixed.path.read_bytes() == whole.path.read_bytes()
    assert fixed.checkpoints.equals(whole.checkpoints)
    assert list(contents()) == RESULTS


def test_an_unfinished_repair_with_other_settings_is_refused_and_kept():
    run_until(training.Trainer, "save", **BRIEF)
    before = contents()
    for name, change in {
        "policy": {"policy": upright("other.onnx", bias=(0.01,))},
        "env": {"env": partial(aim, prize=1.0001)},
        "ranges": {"ranges": {"wind": (-1, 0.9)}},
        "require": {"require": "episode_return >= 0.61"},
        "seed": {"seed": 1},
        "total_timesteps": {"total_timesteps": 256},
    }.items():
        with pytest.raises(FileExistsError, match=f"unfinished run with other {name}"):
            run(**BRIEF | change)
        assert contents() == before


@pytest.mark.parametrize("version", [1, 2, 3])
@pytest.mark.slow
def test_a_stored_state_resumes_and_a_later_or_damaged_one_is_refused(version):
    shutil.copytree(FIXTURES / f"unfinished-repair-{version}", ".", dirs_exist_ok=True)
    (state,), before = Path("out").rglob("state.pt"), contents()
    stored = th.load(state)
    with pytest.raises(FileExistsError, match="other total_timesteps"):
        run("discrete.onnx", choose, total_timesteps=128)
    assert contents() == before
    fixed = run("discrete.onnx", choose)
    assert fixed.improved
    assert fixed.checkpoints.to_dict("records")[:1] == stored["checkpoints"]
    assert list(contents()) == RESULTS

    shutil.rmtree("out")
    shutil.copytree(FIXTURES / f"unfinished-repair-{version}", ".", dirs_exist_ok=True)
    th.save(stored | {"format_version": 4}, state)
    with pytest.raises(ValueError, match="Upgrade"):
        run("discrete.onnx", choose)
    state.write_bytes(state.read_bytes()[:500])
    with pytest.raises(ValueError, match="damaged"):
        run("discrete.onnx", choose)


@pytest.mark.parametrize("suffix", [".onnx", ".zip"])
@pytest.mark.parametrize("gain", [0.9, -9])
@pytest.mark.slow
def test_the_pages_code_plays_the_written_file_if_there_is_one(suffix, gain, monkeypatch, capsys):
    """In place of training, it gets a gain, and a bias that loses some worlds."""

    def set_weights(trainer, *_):
        weights, bias = trainer._learner.average.parameters()
        weights.view(-1)[0], bias[0] = gain, 0.36

    def lopsided(env, action):

        miss = abs(action[0] - 0.36 - 0.9 * env.wind) if env.wind > 0.25 else abs(action[0])
        return env.seen, 1 - float(miss), True, False, {}

    a_zip("old.zip")
    monkeypatch.setattr(training.Trainer, "_train", set_weights)
    monkeypatch.setattr(toys.Aim, "step", lopsided)
    fixed = run(f"old{suffix}", ranges={"wind": (0, 1)}, tolerance=9, episodes=200)
    assert len(fixed.comparison.regressions)
    codes = codes_of(Path("out/compare.html"))
    assert len(codes) == fixed.improved == (gain > 0)
    for code in codes:
        assert f"'out/policy{suffix}'" in code
        exec(code, {})
        old, new, *_ = capsys.readouterr().out.splitlines()
        assert old.startswith("old: 0 of")
        assert not new.startswith("new: 0 of")


@pytest.mark.slow
def test_the_commands_exit_status():
    done = command()
    same = run(output="same").path.read_bytes()
    assert (done.exit_code, Path("out/policy.onnx").read_bytes()) == (0, same)
    assert "out/policy.onnx" in done.stdout
    assert command().exit_code == 1
    done = command(steps=1, episodes=4, more="--tolerance 0 --output other --seed 1")
    assert (done.exit_code, list(contents("other"))) == (3, RESULTS[:2])


@pytest.mark.slow
def test_two_jobs_give_the_same_result(whole):
    fixed = run(env=lambda: aim(), n_jobs=2)
    assert fixed.path.read_bytes() == whole.path.read_bytes()
    assert fixed.comparison.difference == whole.comparison.difference


@pytest.mark.slow
def test_the_quadruped_is_trained_and_keeps_its_gait(monkeypatch, tmp_path):
    """It is too short to show a gain, so it checks that the real settings do no harm."""
    monkeypatch.undo()
    monkeypatch.setattr(training, "ROUNDS", 1)
    monkeypatch.setattr(scoring, "WORLDS", 32)
    monkeypatch.setattr(side_effects, "UNSEEN_WORLDS", 16)
    robot = robots.load("quadruped")
    ranges = {"push_mps": (0, 3), "latency_ms": (0, 60)}
    small = SMALL | {"total_timesteps": 16_000, "episodes": 32, "max_episode_steps": 150}
    fixed = repair(robot.policy, robot, ranges, output=tmp_path / "out", **small)
    means = fixed.nominal.set_index("column")
    for column in "tracking_error", "shake", "power_w":
        assert means.loc[column, "new"] != means.loc[column, "old"]
        assert means.loc[column, "new"] < 1.15 * means.loc[column, "old"]
    assert "Over the usual ranges of" in text_of(tmp_path / "out/compare.html")
    assert (tmp_path / "out/policy.onnx").exists() == fixed.improved


@pytest.mark.slow
@first_or_study("seed", [10, 11, 12])
def test_the_quadruped_fails_less_often_on_fresh_worlds(seed, monkeypatch, tmp_path):
    monkeypatch.undo()
    monkeypatch.setattr(scoring, "WORLDS", 32)
    monkeypatch.setattr(side_effects, "UNSEEN_WORLDS", 16)
    robot = robots.load("quadruped")
    ranges = {"payload_kg": (0, 10), "push_mps": (0, 1.5)}
    sizes = {"total_timesteps": 200_000, "episodes": 400, "max_episode_steps": 200, "n_jobs": 1}
    fixed = repair(robot.policy, robot, ranges, output=tmp_path, seed=seed, progress=False, **sizes)
    print(fixed, fixed.checkpoints, sep="\n")
    assert fixed.comparison.high < 0  # the upper end of the change in the failure rate
    assert (tmp_path / "policy.onnx").exists()
