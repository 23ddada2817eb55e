"""The classes that format 1 zips name under this module."""

from robust_agents.deep.rfltv.policies import CnnPolicy, MultiInputPolicy, RFLTVPolicy

__all__ = ["CnnPolicy", "MultiInputPolicy", "RFLTVPolicy"]
