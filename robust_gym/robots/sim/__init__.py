"""Batched physics, sensors and episodes, and the simulator and env on them. It knows no task."""
