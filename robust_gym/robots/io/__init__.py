"""Reading a robot's files: our own description, models, and each trainer's config."""
