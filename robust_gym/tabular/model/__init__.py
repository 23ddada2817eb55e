"""A finite MDP, and where one can come from."""
