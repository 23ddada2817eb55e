"""RobustSAC: its policy, its update, and that update's compiled twin."""
