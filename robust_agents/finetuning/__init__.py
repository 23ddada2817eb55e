"""Read a user's network, go on training it where it fails, and write it back."""
