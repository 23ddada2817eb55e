"""Every command that writes is killed, is run on a full disk, and is run over a user's files.

Each accident comes at one random moment. `MOMENTS=1000 pytest ...` tries them all.
"""

import io
import json
import os
import random
import shlex
import shutil
import zipfile
from contextlib import chdir
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

import pytest
import torch as th

from robust_agents.cli.main import app
from tests.accidents import contents, fill_the_disk, kill, suffer
from tests.calibration.arm import EXACT, WORN, Arm
from tests.finetuning import toys
from tests.helpers import CARTPOLE, FIXTURES, ROOT

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*(collision shapes|rich is)")]
MOMENTS = int(os.environ.get("MOMENTS", 1))
LEAN = f"{CARTPOLE} tests.helpers:lean"
VERDICT = "--range force_scale=0.5,1 --threshold 5 --max-episode-steps 5 --summary summary.md"
FIT = "--kp 20 --kd 0.5 --fit mass_scale " + " ".join(f"--exact {name}" for name in EXACT)
TINY = "--set \"policy_kwargs={'net_arch': []}\" --steps 8"
DRAFT = "out/unfinished-repair/drafts/policy.zip"
EXPERIMENT = """
total_timesteps = 8
seeds = 2
tasks.pole = { env = "RobustCartPole-v0", grid = { length_scale = [1, 2] } }
agents.a = { agent = "DQN", settings = { policy_kwargs = { net_arch = [] } } }
sweep = { episodes = 2, %s }
"""
# Each command line, and the change to it that gave the earlier results.
LINES = {
    "audit": (f"audit {LEAN} {VERDICT} --episodes 70 --failure-rate 0.3", "--seed 1"),
    "compare": (
        f"compare {LEAN} tests.helpers:balance {VERDICT} --episodes 30 --margin 1",
        "--seed 1",
    ),
    "sweep": (f"sweep {LEAN} --grid force_scale=0.5,1,2 --episodes 2 --output out", "--seed 1"),
    "replay": (f"replay {LEAN} --max-episode-steps 3 --trace a.csv --film a.gif", "--seed 1"),
    "record": (f"record {LEAN} --shift length_scale=2 --steps 3", "--steps 5"),
    "check": ("check robot/quadruped.toml --output fixed.toml", "--model robot/copy.xml"),
    "calibrate": (f"calibrate arm.xml log.csv {FIT} --output out", "--kd 0.55"),
    "excite": ("calibrate arm.xml --excite --seconds 5 --rate 20", "--seed 1"),
    "solve": ("solve RobustFrozenLake-v0 --output plan.csv --plot plan.png", "--radius 0.3"),
    "train": (f"train DQN {CARTPOLE} {TINY}", "--seed 1"),
    "benchmark": ("benchmark", ""),
    "run": ("run new.toml --output out", "old.toml"),
    "harden": (
        f"harden DQN RobustFrozenLake-v0 {TINY} --range action_noise --seeds 1 --worlds 2 "
        "--output out",
        "--steps 9",
    ),
    "repair": (
        "repair tests.finetuning.toys:aim old.onnx --range wind=-1,1 --require episode_return>=0.6 "
        "--steps 768 --episodes 50 --jobs 1",
        "--seed 1",
    ),
}


class Case(NamedTuple):
    """A command, with folders that hold the user's files alone, then earlier results, then new."""

    line: str
    bare: Path
    earlier: Path
    new: Path


def command(line):
    app(shlex.split(line), standalone_mode=False)


def put_the_users_files(folder):
    (folder / "out").mkdir()
    (folder / "out" / "notes.json").write_text("mine")
    (folder / "arm.xml").write_text(Arm().xml())
    (folder / "new.toml").write_text(EXPERIMENT % "seed = 0")
    (folder / "old.toml").write_text(EXPERIMENT % "every = 4")  # which draws one more picture
    WORN.log(seconds=3).to_csv(folder / "log.csv", index=False)
    toys.upright(folder / "old.onnx")
    shutil.copytree(ROOT / "robust_gym/robots/quadruped", folder / "robot")
    shutil.copy(folder / "robot/model.xml", folder / "robot/copy.xml")


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bare")
    put_the_users_files(folder)
    with pytest.MonkeyPatch.context() as patch:
        toys.shrink(patch)
        yield folder


@pytest.fixture(scope="module", params=LINES)
def case(request, bare, tmp_path_factory):
    line, change = LINES[request.param]
    before = line.replace("new.toml", change) if request.param == "run" else f"{line} {change}"
    folders = [shutil.copytree(bare, tmp_path_factory.mktemp("case") / "it") for _ in range(2)]
    for folder, each in zip(folders, (before, line), strict=True):
        with chdir(folder):
            command(each)
    return Case(line, bare, *folders)


@pytest.fixture
def start_from(tmp_path, monkeypatch):
    def start_from(folder):
        monkeypatch.chdir(tmp_path)
        shutil.rmtree("it", ignore_errors=True)
        monkeypatch.chdir(shutil.copytree(folder, "it"))

    return start_from


def meaning(name, data):
    """A file without the times at which it was written."""
    if name.endswith(".zip"):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            weights = th.load(io.BytesIO(archive.read("policy.pth")))
        return [tensor.tolist() for tensor in weights.values()]
    return json.loads(data) | {"seconds": 0} if name.endswith("training.json") else data


def files(folder=".", runs=True):
    """Without a run's unfinished work, and perhaps without an experiment's stored runs."""
    found = {k: v for k, v in contents(folder).items() if "unfinished" not in k}
    return {k: meaning(k, v) for k, v in found.items() if runs or "runs/" not in k}


def moments_of(call):
    count, ended_well = suffer(call)
    assert ended_well
    return random.Random(count).sample(range(count), min(MOMENTS, count))


def assert_has_ended_as(case):
    assert files(runs=False) == files(case.new, runs=False)
    found = files()
    assert all(found[name] == data for name, data in files(case.new).items())
    assert not list(Path().rglob("*unfinished*"))


def test_every_command_that_takes_overwrite_is_here():
    commands = [each.callback for each in app.registered_commands]
    writers = {each.__name__ for each in commands if "overwrite" in each.__annotations__}
    assert writers == {line.split()[0] for line, _ in LINES.values()}


def test_a_killed_command_resumes_to_the_same_result(case, start_from):
    call, new = partial(command, case.line), files(case.new)
    start_from(case.bare)
    for moment in moments_of(call):
        start_from(case.bare)
        assert not suffer(call, kill, moment)[1]
        assert all(new[name] == data for name, data in files().items())
        try:
            call()
        except FileExistsError:  # it was killed as it tidied up
            assert files() == new
        assert_has_ended_as(case)


def test_the_earlier_results_stay_until_the_new_ones_are_whole(case, start_from):
    call = partial(command, f"{case.line} --overwrite")
    earlier, new = files(case.earlier, runs=False), files(case.new, runs=False)
    start_from(case.earlier)
    moments = moments_of(call)
    assert_has_ended_as(case)
    for accident, moment in product([kill, fill_the_disk], moments):
        start_from(case.earlier)
        suffer(call, accident, moment)
        found = files(runs=False)
        assert all(found[name] in (earlier[name], new[name]) for name in new)
        is_whole = found in (earlier, new)
        assert is_whole or accident is kill  # among the last few renames
        try:
            command(case.line)
        except FileExistsError:
            assert is_whole
            call()
        assert_has_ended_as(case)


def test_no_file_of_the_users_is_replaced(case, start_from):
    results = files(case.new, runs=False).keys() - files(case.bare).keys()
    assert results
    for name in results:
        start_from(case.bare)
        Path(name).write_text("mine")
        before = contents(hidden=True)
        with pytest.raises(FileExistsError, match=Path(name).name):
            command(case.line)
        assert contents(hidden=True) == before


@pytest.mark.parametrize(
    ("line", "copies"),
    [
        (f"audit {LEAN} --ranges new.toml --summary ./new.toml", {}),
        ("replay tests.finetuning.toys:aim old=old.onnx --trace old.onnx", {}),
        ("record robot/quadruped.toml --shift friction=1 --steps 1 --output robot/policy.onnx", {}),
        ("check robot/quadruped.toml --output robot/quadruped.toml", {}),
        ("solve --log plan.csv --reward-range 0,1", {"plan.csv": "log.csv"}),
        ("calibrate fitted.xml log.csv --output .", {"fitted.xml": "arm.xml"}),
        ("calibrate scene.xml log.csv --output .", {"fitted.xml": "arm.xml"}),
        (
            "calibrate robot/ranges.toml log.csv --output robot",
            {"robot/ranges.toml": "robot/quadruped.toml"},
        ),
        ("run out/table.tex --output out", {"out/table.tex": "new.toml"}),
        ("repair tests.finetuning.toys:aim out/policy.onnx", {"out/policy.onnx": "old.onnx"}),
        (f"repair {CARTPOLE} {DRAFT}", {DRAFT: FIXTURES / "models-3" / "RFLTV.zip"}),
    ],
)
def test_no_input_is_replaced_even_with_overwrite(line, copies, bare, start_from):
    start_from(bare)
    Path("scene.xml").write_text('<mujoco><include file="fitted.xml"/></mujoco>')
    for copy, original in copies.items():
        Path(copy).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(original, copy)
    before = contents(hidden=True)
    with pytest.raises(ValueError, match="is an input"):
        command(f"{line} --overwrite")
    assert contents(hidden=True) == before
