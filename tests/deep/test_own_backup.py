"""What a backup of a user's own can see and say."""

import pytest
import torch as th

from robust_agents import RFLTV, Backup, OptimisticRFLTV
from tests.deep.test_rfltv import QUICK, make
from tests.helpers import CARTPOLE, echo


class Nudge(Backup):
    """The next observation moves by `radius`, against the gradient of its value."""

    def target(self, g, batch, radius):
        with th.enable_grad():
            seen = batch.next_observation.clone().requires_grad_()
            (slope,) = th.autograd.grad(batch.moved_to(seen).best.sum(), seen)
        self.last = batch, batch.moved_to(batch.next_observation - radius * slope.sign())
        return self.last[1].best


@pytest.mark.parametrize("agent", [RFLTV, OptimisticRFLTV])
def test_it_can_move_the_next_observation(agent):
    backup = Nudge()
    agent("MlpPolicy", CARTPOLE, backup=backup, radius=0.001, **QUICK).learn(25)
    plain, moved = backup.last
    assert moved.best.sum() < plain.best.sum()


def test_it_sees_the_batch_and_the_target_critic():
    backup = Nudge()
    model = make(echo(), backup=backup, tau=0.0, exploration_initial_eps=0).learn(25)
    batch, _ = backup.last
    assert th.equal(batch.next_observation, batch.observation + 1)
    assert th.equal(batch.target_critic(batch.next_observation), batch.next_q)
    assert th.equal(model.q_net_target(batch.next_observation), batch.next_q)
    assert set(batch.action.tolist()) <= set(model.replay_buffer.actions[:25].flat)


def test_it_states_its_own_largest_radius():
    class Slight(Nudge):
        max_radius = 0.05

    assert make(backup=Nudge(), radius=3).current_radius == 3
    assert make(backup=Slight()).current_radius == 0.05
    with pytest.raises(ValueError, match=r"radius must be a number in \[0, 0.05\], got 0.1"):
        make(backup=Slight(), radius=0.1)
