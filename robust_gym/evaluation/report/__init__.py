"""The rows of a sweep, with their statistics, plots and files."""
