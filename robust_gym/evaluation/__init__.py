"""Rollouts become episode rows, rows become statistics, and statistics become plots."""
