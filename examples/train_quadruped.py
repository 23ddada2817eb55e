"""Train the library's own quadruped with SB3's PPO, and export the policy as ONNX."""

import argparse

import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecNormalize

import robust_agents
from robust_gym import robots
from robust_gym.robots.tasks.velocity.task import errors

# Milder than the usual ranges, so that an audit of the policy has something to find.
RANGES = {
    "payload_kg": (0, 1.5),
    "friction": (0.5, 1.25),
    "latency_ms": (0, 15),
    "kp_scale": (0.9, 1.1),
    "push_mps": (0, 0.5),
    "encoder_offset_rad": (0, 0.03),
    "noise_scale": (0, 1),
}
PERIOD_S, HEIGHT_M, LIFT_RAD = 0.4, 0.27, 0.5
PHASES = np.array([0.0, 0.5, 0.5, 0.0])  # of FL, FR, RL and RR: a trot


def trotting(sim, outcome):
    """The task's reward, with more for close tracking and less for a poor gait."""
    step, motion = outcome.step, outcome.step.motion
    hips, _, knees = (
        (motion.angles - sim.compiled.servos.default).reshape(-1, 4, 3).transpose(2, 0, 1)
    )
    turns = sim.steps[:, None] * sim.compiled.control_dt / PERIOD_S + PHASES
    lift = LIFT_RAD * np.maximum(np.sin(2 * np.pi * turns), 0)
    level, yaw = errors(step)
    reward = (
        outcome.rewards
        + np.exp(-level / 0.2)
        + 0.5 * np.exp(-yaw / 0.2)
        + np.exp(-np.square(knees + lift).mean(axis=1) / 0.04)
        - 2 * np.square(hips).mean(axis=1)
        - 20 * (1 - motion.upright)
        - 100 * np.square(motion.height - HEIGHT_M)
        - 0.001 * step.power
    )
    return 0.02 * np.maximum(reward, 0)  # never below 0, or falling would pay


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=6_000_000)
    parser.add_argument("--output", default="policy.onnx")
    args = parser.parse_args()

    torch.set_num_threads(1)
    envs = robust_agents.RobotVecEnv(robots.load("quadruped"), 256, RANGES, reward=trotting)
    model = PPO(
        "MlpPolicy",
        VecNormalize(envs, norm_reward=False),
        learning_rate=lambda left: 1e-3 * max(left, 0) + 2e-5,  # the last rollout overshoots
        n_steps=24,
        batch_size=1536,
        n_epochs=4,
        gamma=0.97,
        policy_kwargs={"net_arch": [128, 128], "activation_fn": torch.nn.ELU, "log_std_init": -0.7},
        seed=0,
        verbose=1,
        device="cpu",
    )
    model.learn(args.steps, log_interval=50)
    robust_agents.export(model, args.output)
