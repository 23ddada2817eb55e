"""Tools for any Stable-Baselines3 model."""
