"""The README's and the manual's examples run, and so do the scripts, all with short training."""

import inspect
import re
import runpy
import shlex
import sys
from functools import wraps
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd
import pytest
import torch
from stable_baselines3 import PPO

import robust_agents
import robust_gym
from benchmarks import unseen_faults, worst_worlds
from examples.papers import benchmark, rfltv
from examples.papers.__main__ import FIGURES
from examples.papers.__main__ import main as make_figure
from robust_agents.cli.analysis import STATUS
from robust_agents.cli.main import app
from robust_agents.cli.terminal import NO
from robust_agents.experiments.spec import read_experiment
from robust_agents.finetuning import scoring
from robust_gym import robots, tabular
from robust_gym.analysis.audit.findings import Findings
from robust_gym.analysis.methods import baseline, failing_episode
from robust_gym.analysis.study import Cap
from robust_gym.evaluation.gym import episodes
from robust_gym.robots.io.toml_file import read_toml
from robust_gym.robots.sim import simulation
from tests.calibration.hanging import hanging_log
from tests.helpers import ROOT, balance, lean

BLOCK = re.compile(r'^```(python|sh|toml)(?: title="(.+?)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)
LONG = re.compile(r"\b\d+_?000\b")
TABLE_ROW = re.compile(r"\| (-?\d+)(?: ± \d+)?(?= \|)")
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MANUAL = "\n".join(path.read_text() for path in PAGES)
# tests/robots runs those that make a policy, and no picture.
DRAWING = sorted(set(ROOT.glob("examples/*.py")) - set(ROOT.glob("examples/train_*.py")))
QUADRUPED_POLICY = ROOT / "robust_gym" / "robots" / "quadruped" / "policy.onnx"
FIGURE_DATA = ROOT / "docs" / "figures"
# These commands' other exit codes.
GATES = {"certify": {NO}, "compare": set(STATUS.values()), "repair": {NO}}
# How the manual's rows begin, in the order of the policies in each figure's CSV.
ROW_LABELS = {
    "defaults": [
        "`RFLTV`",
        "`RFLTV`, radius 0",
        "`OptimisticRFLTV`",
        "PPO",
        "DQN, RL Zoo's settings",
    ],
    "randomized": ["PPO", "PPO, **has seen the shifts** through domain randomisation"],
    "action-radius": ["0", "0.05", "0.15", "0.3", "0.45"],
    "preset": ["radius 0, slack 0", "radius 0.6, slack 0", "radius 0.5, slack 0.5", "DQN"],
    "golf": [
        "GOLF",
        "GOLF-DUAL",
        "radius 0.6, slack 0",
        "radius 0.5, slack 0.5",
        "`OptimisticRFLTV`, with its defaults",
    ],
    "oprovi": [f"radius {r}, slack 0" for r in (0.4, 0.6)]
    + [f"OPROVI, radius {r}" for r in (0, 0.4, 0.6)],
    "radius": [f"{radius} | 0 | 64" for radius in (0, 0.2, 0.3, 0.4, 0.5, 0.6)],
    "tolerance": [f"0.5 | {slack} | 64" for slack in (0, 0.5, 1)],
    "dual-size": [f"0.5 | 0.5 | {width}" for width in (64, 128, 256)],
}


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def _short_ppo_rollouts(monkeypatch):
    original = PPO.__init__

    @wraps(original)
    def shortened(*args, **kwargs):
        original(*args, **{"n_steps": 64, "n_epochs": 1, **kwargs})

    monkeypatch.setattr(PPO, "__init__", shortened)


@pytest.fixture
def _short_runs(monkeypatch):
    """Episodes of ten steps at most, a small cap on an audit's episodes, and no animations."""
    limit = episodes.time_limit
    monkeypatch.setattr(episodes, "time_limit", lambda env: min(limit(env) or 10, 10))
    steps_in = simulation.steps_in
    monkeypatch.setattr(simulation, "steps_in", lambda *times: min(steps_in(*times), 10))
    start = Cap.__init__
    monkeypatch.setattr(Cap, "__init__", lambda cap, setup, most: start(cap, setup, min(most, 60)))
    monkeypatch.setattr(baseline, "_beats", lambda *_: True)  # in ten steps, no policy does
    monkeypatch.setattr(scoring, "WORLDS", 1)  # so a repair reads its policy, and trains nothing
    monkeypatch.setattr(scoring, "NOMINAL_EPISODES", 1)
    monkeypatch.setattr(failing_episode, "_with_film", lambda unfilmed, *_: unfilmed)


def run_page(text):
    names, ran = {"__name__": "page"}, 0
    for language, title, code in BLOCK.findall(text):
        if language == "python":
            exec(code, names)
        elif language == "toml":
            Path(title).write_text(code)
        for line in re.findall(r"^robust-gym (.+)", code, re.MULTILINE):
            status = app(shlex.split(line), standalone_mode=False)
            assert not status or status in GATES.get(line.split()[0], ())
        ran += 1
    return ran


@pytest.mark.usefixtures("_short_runs")
@pytest.mark.parametrize(
    "path", [path for path in PAGES if BLOCK.search(path.read_text())], ids=lambda path: path.name
)
@pytest.mark.slow
def test_a_pages_examples_run(path):
    if path.name == "calibrate.md":  # the reader has recorded this
        hanging_log(seconds=2.2).to_csv("log.csv", index=False)
    # A repair writes no policy here, so the original stands in for the tutorial's.
    text = path.read_text().replace("repaired/policy.onnx", shlex.quote(str(QUADRUPED_POLICY)))
    assert run_page(LONG.sub("150", text))


@pytest.mark.parametrize(("new", "status"), [(balance, None), (lean, 3)])
def test_the_manuals_job_gates_a_policy(new, status, monkeypatch):
    """Controllers stand in for what the zips hold, in episodes of 70 steps."""
    job = re.search(r"```yaml\n(.+?)```", (ROOT / "docs/gate.md").read_text(), re.DOTALL)[1]
    (command,) = re.findall(r"robust-gym (compare .+?)\n +- ", job, re.DOTALL)
    Path("step.md").touch()
    command = LONG.sub("30", command).replace("$GITHUB_STEP_SUMMARY", "step.md")
    zips = {"old.zip": lean if new is balance else balance, "new.zip": new}
    monkeypatch.setattr(robust_agents.Policy, "load", lambda path, *_, **__: zips[path])
    monkeypatch.setattr(episodes, "time_limit", lambda env: 70)
    assert app(shlex.split(command), standalone_mode=False) == status
    assert Path("step.md").read_text()
    assert sorted(map(str, Path().glob("compare.*"))) == ["compare.html", "compare.json"]


@pytest.mark.slow
def test_the_readmes_example_runs_as_written():
    run_page((ROOT / "README.md").read_text())
    assert "It breaks with" in Path("audit.html").read_text()


@pytest.mark.slow
@pytest.mark.usefixtures("_short_runs")
@pytest.mark.parametrize("script", DRAWING, ids=lambda path: path.name)
def test_an_example_makes_its_picture(script, monkeypatch, request):
    request.addfinalizer(lambda: torch.set_flush_denormal(False))
    monkeypatch.setattr(sys, "argv", [str(script), "150"])
    runpy.run_path(str(script), run_name="__main__")
    assert [*Path().glob("*.png"), *Path().glob("*.html")]


@pytest.mark.slow
@pytest.mark.parametrize("name", FIGURES)
def test_a_figure_has_its_command_and_its_published_table(name, tmp_path_factory):
    folder = tmp_path_factory.getbasetemp() / "papers"  # shared, as the figures share runs
    make_figure([name, "--quick", "--output", str(folder)])
    assert (folder / "quick" / f"{name}.png").exists()
    made, published = (
        pd.read_csv(place / f"{name}.csv") for place in (folder / "quick", FIGURE_DATA)
    )
    assert list(made) == list(published)
    for labels in made.select_dtypes(exclude="number").columns.drop("recipe", errors="ignore"):
        assert set(made[labels]) <= set(published[labels])
    assert f"examples.papers {name}`" in MANUAL


def test_every_cartpole_figure_has_its_rows_named():
    assert ROW_LABELS.keys() == rfltv.FIGURES.keys() - {"beyond", "acrobot", "lander"}


@pytest.mark.parametrize("name", ROW_LABELS)
def test_the_manuals_cartpole_figures_are_those_of_the_published_rows(name):
    """Each is looked for in its own row, of the first table after the figure's command."""
    after_the_command = MANUAL[MANUAL.rindex(f"examples.papers {name}`") :]
    lines = re.search(r"(?:^\|.+\n)+", after_the_command, re.MULTILINE)[0].splitlines()
    published = pd.read_csv(FIGURE_DATA / f"{name}.csv")
    for policy, label in zip(published["policy"].unique(), ROW_LABELS[name], strict=True):
        (line,) = [line for line in lines if line.startswith(f"| {label} |")]
        means = published[published["policy"] == policy].groupby("parameter")["mean"].mean()
        printed = [*map(int, TABLE_ROW.findall(line))][-3:]
        assert printed == pytest.approx(means[list(rfltv.GRIDS)].tolist(), abs=0.6), policy


def test_the_benchmarks_tables_are_those_of_its_published_rows(capsys):
    benchmark.main([])
    tables = re.findall(r"(?:^\|.+\n)+", capsys.readouterr().out, re.MULTILINE)
    assert len(tables) == 4
    assert all(table in (ROOT / "docs/benchmark.md").read_text() for table in tables)
    assert tables[0] in (ROOT / "README.md").read_text()
    assert Path("benchmark.png").exists()


def test_the_worst_worlds_tables_are_those_of_their_published_rows():
    runs = pd.read_csv(worst_worlds.PUBLISHED)
    results = (ROOT / "docs/results.md").read_text()
    assert worst_worlds.table(runs) in results
    assert worst_worlds.headline(runs) in results
    assert unseen_faults.table(pd.read_csv(unseen_faults.PUBLISHED)) in results
    assert worst_worlds.headline(runs) in (ROOT / "README.md").read_text()


def test_a_run_that_diverged_is_not_dropped_from_the_benchmarks_returns(capsys):
    rows = {"task": "t", "policy": "p", "world": "w", "run": [0, 1], "episode_return": [5, np.nan]}
    benchmark.show_returns(pd.DataFrame(rows))
    assert "| p | nan |" in capsys.readouterr().out


def test_the_published_rows_are_of_the_whole_benchmark_as_it_ships():
    app(["benchmark"], standalone_mode=False)
    shipped = read_experiment("benchmark.toml")
    report = robust_gym.Report.load(benchmark.PUBLISHED)
    assert read_experiment(report.settings["experiment"]) == shipped
    assert report.settings["failed"] == []


def test_the_api_reference_is_the_public_interface():
    """It lists every public name, and every class of ours that a public function returns."""
    modules = robust_gym, robots, tabular, robust_agents
    public = {f"{m.__name__}.{name}": getattr(m, name) for m in modules for name in m.__all__}
    functions = filter(inspect.isfunction, public.values())
    hints = [inspect.signature(function).return_annotation for function in functions]
    returned = {Findings, *hints, *(part for hint in hints for part in get_args(hint))}
    classes = filter(inspect.isclass, returned - set(public.values()))
    paths = {f"{each.__module__}.{each.__name__}" for each in classes}
    results = {path for path in paths if path.startswith("robust_")}
    listed = re.findall(r"^::: (.+)", (ROOT / "docs/api.md").read_text(), re.M)
    assert set(listed) == set(public) | results


def test_the_messages_in_troubleshooting_are_the_products_own():
    files = [*ROOT.glob("robust_gym/**/*.py"), *ROOT.glob("robust_agents/**/*.py")]
    source = re.sub(r'"\n\s+f?"', "", "".join(path.read_text() for path in files))
    quoted = re.findall(r'^\| "(.+?)" \|', (ROOT / "docs/troubleshooting.md").read_text(), re.M)
    assert quoted
    assert [message for message in quoted if message not in source] == []


def test_the_manuals_and_the_benchmarks_robot_files_are_valid():
    run_page((ROOT / "docs/robot-files.md").read_text())
    files = [*Path().glob("*.toml"), *ROOT.glob("benchmarks/public/playground/*.toml")]
    assert len(files) == 7
    for path in files:
        assert read_toml(path, {"model": Path("robot.xml")}).control_dt == 0.02
