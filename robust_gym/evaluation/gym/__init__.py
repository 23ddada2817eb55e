"""The `Simulator` for Gymnasium envs."""
