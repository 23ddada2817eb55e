"""The audit: every method in turn, and one verdict."""
