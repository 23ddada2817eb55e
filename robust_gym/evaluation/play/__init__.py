"""Playing policies in worlds: sweeps, replays and films."""
