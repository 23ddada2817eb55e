"""What can shift: actions, observations and each simulator's physics."""
