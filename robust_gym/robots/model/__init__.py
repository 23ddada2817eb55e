"""From a description to a compiled model: its base, its drives and its sensors."""
