"""The module that format 1 zips name."""

from robust_agents.deep.rfltv.optimistic import *  # noqa: F403
