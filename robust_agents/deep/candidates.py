"""The module that format 1 zips name."""

from robust_agents.deep.rfltv.candidates import *  # noqa: F403
