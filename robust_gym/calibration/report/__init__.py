"""Showing and saving a fit: its page, its plot, the fitted model and the ranges."""
