"""How many of a policy's failures `repair` removes, on fresh worlds and seeds."""

import argparse
import json
import time
from pathlib import Path

from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

import robust_agents
from robust_gym import robots

# Ranges over which the original fails between a fifth and a half of its episodes.
RANGES = {
    "go1": {
        "payload_kg": (0, 5),
        "latency_ms": (0, 36),
        "friction": (0.24, 0.72),
        "kp_scale": (0.7, 1.3),
        "push_mps": (0, 1.5),
        "slope_deg": (-8, 8),
    },
    "g1": {
        "payload_kg": (0, 10),
        "latency_ms": (0, 40),
        "friction": (0.3, 1.25),
        "kp_scale": (0.7, 1.3),
        "push_mps": (0, 0.9),
        "slope_deg": (-5, 5),
    },
    "quadruped": {
        "payload_kg": (0, 5),
        "latency_ms": (0, 30),
        "friction": (0.4, 1.25),
        "kp_scale": (0.7, 1.3),
        "push_mps": (0, 1.2),
        "slope_deg": (-8, 8),
    },
    "InvertedPendulum-v5": {
        "mass_scale": (0.5, 3),
        "force_scale": (0.4, 2),
        "action_delay": (0, 1),
    },
    "Hopper-v5": {
        "mass_scale": (0.9, 1.1),
        "friction_scale": (0.7, 1.25),
        "force_scale": (0.9, 1.1),
    },
}
PPO_STEPS = {"InvertedPendulum-v5": 60_000, "Hopper-v5": 300_000}
ROBOT_STEPS, GYM_STEPS = 400, 200  # in an episode


def trained(env_id, folder):
    """SB3's PPO on the nominal env, kept for the next run."""
    if not (path := folder / f"{env_id}.zip").exists():
        envs = VecNormalize(make_vec_env(env_id, 16, seed=0))
        model = PPO("MlpPolicy", envs, 1e-3, n_steps=128, batch_size=512, n_epochs=5, seed=0)
        robust_agents.Policy(model.learn(PPO_STEPS[env_id])).save(path)
    return robust_agents.Policy.load(path)


def subject(args):
    if args.task in PPO_STEPS:
        terms = {"require": "terminated == 0", "max_episode_steps": GYM_STEPS}
        return trained(args.task, args.output), args.task, terms
    robot = robots.load(args.robot or args.task, model=args.model, policy=args.policy)
    return robot.policy, robot, {"max_episode_steps": ROBOT_STEPS}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=RANGES)
    parser.add_argument("robot", nargs="?", help="the TOML file or config of go1 or g1")
    parser.add_argument("--model")
    parser.add_argument("--policy")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--steps", type=int, default=2_000_000)
    parser.add_argument("--episodes", type=int, default=1400)
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--output", type=Path, default=Path("runs/repair"))
    args = parser.parse_args()
    policy, env, terms = subject(args)
    for seed in args.seeds:
        started, cpu = time.perf_counter(), time.process_time()
        fixed = robust_agents.repair(
            policy,
            env,
            RANGES[args.task],
            total_timesteps=args.steps,
            output=args.output / f"{args.task}-{seed}",
            seed=seed,
            episodes=args.episodes,
            n_jobs=args.jobs,
            overwrite=True,
            progress=False,
            **terms,
        )
        spent = {"wall_s": time.perf_counter() - started, "cpu_s": time.process_time() - cpu}
        print(fixed, fixed.checkpoints.round(3), json.dumps({"seed": seed} | spent), sep="\n")


if __name__ == "__main__":
    main()
