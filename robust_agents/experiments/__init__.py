"""Grids of training runs, presets and the RL Zoo launcher."""
