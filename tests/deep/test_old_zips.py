"""Format 1 zips name their classes under modules that are now aliases."""

import pytest

from robust_agents import RFLTV, Backup, OptimisticRFLTV
from robust_agents.deep.rfltv import backups, candidates, policies
from tests.helpers import FIXTURES

FOLDER = FIXTURES / "aliases-1"


@pytest.mark.parametrize(
    ("agent", "policy", "backup"),
    [
        (RFLTV, policies.CnnPolicy, backups.ActionBackup()),
        (RFLTV, policies.MultiInputPolicy, backups.FailStateBackup(-1.0)),
        (OptimisticRFLTV, candidates.CandidateCnnPolicy, backups.SlackBackup(0.5)),
        (OptimisticRFLTV, candidates.CandidateMultiInputPolicy, "action"),
    ],
)
def test_each_policy_and_built_in_backup_opens(agent, policy, backup):
    model = agent.load(FOLDER / policy.__name__)
    assert (type(model.policy), model.backup) == (policy, backup)


@pytest.mark.parametrize("parent", [Backup, backups.TotalVariationBackup])
def test_a_backup_that_a_script_defined_opens(parent):
    backup = RFLTV.load(FOLDER / parent.__name__).backup
    assert type(backup).__bases__ == (parent,)
    assert backup.batch_type is backups.Transitions
