"""Following a recorded motion, such as a dance."""
