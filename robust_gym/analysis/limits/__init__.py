"""Whether a policy passes, what makes it fail, and within what limits it is safe."""
