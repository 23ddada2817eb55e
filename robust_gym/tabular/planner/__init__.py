"""Robust dynamic programming, and the questions that it answers."""
