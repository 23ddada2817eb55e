"""The ground: its shape, and its height at a point."""
