"""Legged robots, from the files that their owners have. This needs the extra `robots`."""

from robust_gym.robots.robot import Robot

__all__ = ["Robot"]
