"""RobustPPO: PPO against an adversary that chooses the worlds."""
