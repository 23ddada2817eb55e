"""A robot's parameters. Each file gives one family, and `table.py` lists the families."""
