"""Audit a policy, harden it, and audit both side by side. It needs the mujoco extra."""

import sys

import robust_gym
from robust_agents import RobustSAC, harden

ENV = "RobustInvertedPendulum-v0"
STEPS = int(sys.argv[1]) if len(sys.argv) > 1 else 60_000
RANGES = {"mass_scale": (0.25, 4), "force_scale": (0.25, 4), "action_noise": (0, 0.2)}
AUDIT = {"threshold": 800, "episodes": 2_000, "overwrite": True}

plain = RobustSAC("MlpPolicy", ENV, radius=0, shake=0, seed=100).learn(STEPS, progress_bar=True)
print(robust_gym.audit(plain, ENV, RANGES, output="before.html", **AUDIT))

result = harden("RobustSAC", ENV, RANGES, total_timesteps=STEPS, seeds=1)
print(result)

both = {"plain": plain, f"{result.recipe} (chosen on these ranges)": result.policy}
print(robust_gym.audit(both, ENV, RANGES, output="after.html", **AUDIT))
