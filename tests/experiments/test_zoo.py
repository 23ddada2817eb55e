"""In subprocesses, because importing rl_zoo3 patches Gymnasium."""

import pytest

from robust_agents import RFLTV, RobustSAC
from tests.helpers import CARTPOLE, python


def zoo(folder, line):
    command, *options = line.split()
    shared = ["--algo", "rfltv", "--env", CARTPOLE, "-f", "logs"]
    return python("-m", "robust_agents.experiments.zoo", command, *shared, *options, cwd=folder)


@pytest.mark.slow
def test_train_and_enjoy(tmp_path):
    zoo(tmp_path, "train -n 200 --eval-freq 100 -params radius:0.3 learning_starts:100")
    model = RFLTV.load(tmp_path / "logs" / "rfltv" / f"{CARTPOLE}_1" / f"{CARTPOLE}.zip")
    assert (model.radius, model._n_updates) == (0.3, 100)
    assert "Episode Reward" in zoo(tmp_path, "enjoy --no-render -n 510").stdout


@pytest.mark.slow
def test_optuna_tunes_and_its_trial_trains_with_the_users_config(tmp_path):
    study = "-n 1050 --storage study.log --study-name small"
    tuned = zoo(tmp_path, f"train {study} -optimize --n-trials 2 --no-optim-plots")
    assert "Number of finished trials:  2" in tuned.stdout
    (tmp_path / "own.yml").write_text("default: {policy: MlpPolicy, n_timesteps: 9, radius: 0.4}")
    zoo(tmp_path, f"train {study} --trial-id 1 --conf-file own.yml")
    model = RFLTV.load(next(tmp_path.glob(f"logs/rfltv/*/{CARTPOLE}.zip")))
    assert (model.radius, model.tau != 0.01) == (0.4, True)


@pytest.mark.slow
def test_robust_sac_trains_too(tmp_path):
    line = "train --algo robustsac --env Pendulum-v1 -f logs -n 120 -params learning_starts:100"
    python("-m", "robust_agents.experiments.zoo", *line.split(), cwd=tmp_path)
    assert RobustSAC.load(next(tmp_path.glob("logs/robustsac/*/Pendulum-v1.zip")))._n_updates == 20
