"""The README's and the manual's examples run, and so do the scripts, all with short training."""

import re
import runpy
import shlex
import sys
from functools import wraps
from pathlib import Path

import pytest
import torch
from stable_baselines3 import PPO

import robust_agents
import robust_gym
from examples.papers.__main__ import FIGURES
from examples.papers.__main__ import main as make_figure
from robust_agents.cli.main import app
from robust_gym import tabular
from tests.helpers import ROOT

BLOCK = re.compile(r'^```(python|sh|toml)(?: title="(.+?)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)
LONG = re.compile(r"\b\d+_?000\b")
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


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


def run_page(text):
    names, ran = {"__name__": "page"}, 0
    for language, title, code in BLOCK.findall(text):
        if language == "python":
            exec(code, names)
        elif language == "toml":
            Path(title).write_text(code)
        for line in re.findall(r"^robust-gym (.+)", code, re.MULTILINE):
            assert not app(shlex.split(line), standalone_mode=False)
        ran += 1
    return ran


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```python" in page.read_text()], ids=lambda page: page.name
)
def test_a_pages_examples_run(page):
    assert run_page(LONG.sub("150", page.read_text()))


@pytest.mark.slow
def test_the_readmes_example_runs_as_written():
    run_page((ROOT / "README.md").read_text())
    assert Path("robustness.png").exists()


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_an_example_makes_its_picture(script, monkeypatch, request):
    request.addfinalizer(lambda: torch.set_flush_denormal(False))
    monkeypatch.setattr(sys, "argv", [str(script), "150"])
    runpy.run_path(str(script), run_name="__main__")
    assert len(list(Path().glob("*.png"))) == 1


@pytest.mark.parametrize("name", FIGURES)
def test_a_figure_has_its_command_and_its_published_table(name, tmp_path_factory):
    folder = tmp_path_factory.getbasetemp() / "papers"  # shared, as the figures share runs
    make_figure([name, "--quick", "--output", str(folder)])
    assert (folder / "quick" / f"{name}.png").exists()
    made, published = (place / f"{name}.csv" for place in (folder / "quick", ROOT / "docs/figures"))
    assert made.read_text().split("\n")[0] == published.read_text().split("\n")[0]
    assert f"examples.papers {name}`" in (ROOT / "docs" / "results.md").read_text()


def test_the_api_reference_is_the_public_interface():
    modules = robust_gym, tabular, robust_agents
    public = {f"{module.__name__}.{name}" for module in modules for name in module.__all__}
    assert set(re.findall(r"^::: (.+)", (ROOT / "docs/api.md").read_text(), re.M)) == public
