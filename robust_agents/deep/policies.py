"""The classes that format 1 zips name under this module."""

from robust_agents.deep.rfltv.policies import *  # noqa: F403
