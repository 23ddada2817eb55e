"""The classes that format 1 zips name under this module."""

from robust_agents.deep.rfltv.backups import (
    ActionBackup,
    Backup,
    FailStateBackup,
    SlackBackup,
    TotalVariationBackup,
    Transitions,
)

__all__ = [
    "ActionBackup",
    "Backup",
    "FailStateBackup",
    "SlackBackup",
    "TotalVariationBackup",
    "Transitions",
]
