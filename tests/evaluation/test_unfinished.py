"""Unfinished runs resume from their stored files, unless the policy or the env has changed."""

import functools
import operator
import shutil

import pytest
from pandas.testing import assert_frame_equal

from robust_gym import audit, sweep
from robust_gym.analysis.outputs import Journal
from tests.analysis.wagers import Gambler, Wagers
from tests.habits import GAINS, ZERO, Lottery
from tests.helpers import FIXTURES

POLICY = {"p": functools.partial(operator.and_, 3)}
OTHER = {"p": functools.partial(operator.pow, 1)}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*.json")}


def test_a_format_3_unfinished_sweep_resumes(tmp_path):
    def run(policy, **options):
        grid = {"action_noise": [0, 0.5, 1]}
        return sweep(policy, "FrozenLake-v1", grid, episodes=2, progress=False, **options).episodes

    shutil.copytree(FIXTURES / "unfinished-sweep-3", tmp_path, dirs_exist_ok=True)
    before = contents(tmp_path)
    with pytest.raises(FileExistsError, match="now plays otherwise"):
        run(OTHER, output=tmp_path)
    assert contents(tmp_path) == before
    assert_frame_equal(run(POLICY, output=tmp_path), run(POLICY))


@pytest.mark.parametrize("policy", [POLICY, OTHER], ids=["its own", "another"])
def test_a_format_2_unfinished_audit_is_kept_whole_until_it_is_overwritten(policy, tmp_path):
    arguments = policy, "FrozenLake-v1", {"action_noise": (0, 1)}, 0.5, 400, tmp_path / "audit.html"
    shutil.copytree(FIXTURES / "unfinished-audit-2", tmp_path, dirs_exist_ok=True)
    before = contents(tmp_path)
    with pytest.raises(FileExistsError, match="earlier release"):
        audit(*arguments, max_episode_steps=10, progress=False)
    assert contents(tmp_path) == before
    audit(*arguments, max_episode_steps=10, progress=False, overwrite=True)
    assert not (tmp_path / "audit.html.unfinished").exists()


def test_under_another_cap_an_audit_is_kept_for_another_policy_and_ends_for_its_own(tmp_path):
    def run(risk, episodes, env):
        return audit(Gambler(risk), env, episodes=episodes, output=tmp_path / "audit.html")

    with pytest.raises(KeyboardInterrupt):
        run(0, 2000, Wagers(most=100))
    before = contents(tmp_path)
    with pytest.raises(FileExistsError, match="now plays otherwise"):
        run(1, 500, Wagers())
    assert contents(tmp_path) == before
    assert run(0, 500, Wagers()).verdict == "pass"


class Capped(Lottery):
    """Pays its action, up to `rate`."""

    def step(self, action):
        return ZERO, min(float(action[0]), self.rate), True, False, {}


@pytest.mark.parametrize("change", [{"gain": 0.6}, {"cap": 0.502}], ids=["gain", "env"])
def test_an_audit_does_not_resume_after_a_change(change, tmp_path, monkeypatch):
    """The lower cap binds in no nominal episode."""

    def run(gain=0.5, cap=1):
        page = tmp_path / "audit.html"
        audit(lambda _: ZERO + gain, lambda: Capped(cap), GAINS, 0, 400, page, progress=False)

    def stop_midway(journal, player, trials, play=Journal.play):
        if len(list(tmp_path.rglob("work/*.json"))) == 3:
            raise KeyboardInterrupt
        return play(journal, player, trials)

    with monkeypatch.context() as patch:
        patch.setattr(Journal, "play", stop_midway)
        with pytest.raises(KeyboardInterrupt):
            run()
    before = contents(tmp_path)
    with pytest.raises(FileExistsError, match="now plays otherwise"):
        run(**change)
    assert contents(tmp_path) == before
