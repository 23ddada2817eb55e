"""Fitting parameters to those windows, and judging how far each can be trusted."""
