"""Settings that were written for SB3's DQN work, or warn."""

import warnings

import pytest
import torch as th

from robust_agents import RFLTV, OptimisticRFLTV
from tests.deep.test_rfltv import QUICK, make, weights
from tests.helpers import CARTPOLE


@pytest.mark.parametrize(("agent", "lag"), [(RFLTV, "50,000"), (OptimisticRFLTV, "5,000")])
def test_an_interval_without_tau_warns_of_the_lag(agent, lag):
    with pytest.warns(UserWarning, match=rf"about {lag} steps behind.*tau=1\.0"):
        agent("MlpPolicy", CARTPOLE, target_update_interval=500, **QUICK)


@pytest.mark.parametrize("interval", [{}, {"target_update_interval": 0}])
def test_tau_1_without_an_interval_warns(interval):
    with pytest.warns(UserWarning, match="interval of 10,000") as caught:
        make(tau=1.0, **interval)
    assert caught[0].filename.endswith("test_rfltv.py")


@pytest.mark.parametrize("tau", [0.01, 1.0])
def test_giving_both_is_quiet_and_so_is_loading(tau, tmp_path):
    with warnings.catch_warnings(action="error", category=UserWarning):
        make(tau=tau, target_update_interval=500).save(tmp_path / "model")
        assert RFLTV.load(tmp_path / "model").tau == tau


@pytest.mark.parametrize("compiled", [True, False])
def test_tau_1_copies_the_critics_at_each_interval(compiled):
    model = make(tau=1.0, target_update_interval=30, compiled=compiled)
    start = weights(model.q_net_target)
    assert th.equal(weights(model.learn(29).q_net_target), start)
    critics = weights(model.q_net)
    model.learn(5, reset_num_timesteps=False)
    assert th.equal(weights(model.q_net_target), critics)
    assert not th.equal(critics, start)
