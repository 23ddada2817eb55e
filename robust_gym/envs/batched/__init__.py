"""What `gym.make_vec` gives for our ids: many lanes, whose arithmetic is done together."""
