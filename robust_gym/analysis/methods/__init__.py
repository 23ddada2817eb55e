"""Each answers one question about a policy, and can be called by itself."""
