"""How often each optimistic agent reaches 90% of the robust optimum, with nothing declared."""

import argparse

import numpy as np
from joblib import Parallel, delayed

import robust_agents
from examples.papers.hard_to_explore import deep_sea, random_mdp, river_swim
from robust_gym import Uncertainty
from robust_gym.tabular import TabularEnv, policy_value, solve

STEPS, SEEDS = 10_000, range(10, 30)  # no default was chosen on seeds 10 to 99
SCALES = np.geomspace(0.001, 1000, 50)
PROBLEMS = {
    "RiverSwim, 0.005 and 1": lambda seed: [river_swim()],
    "RiverSwim, 5 and 10,000": lambda seed: [river_swim(5, 10_000)],
    "deep sea": lambda seed: [deep_sea(8, seed)],
    "50 random MDPs": lambda seed: [random_mdp(n, scale) for n, scale in enumerate(SCALES)],
}
AGENTS = {
    "ORBIT": ("ORBIT", {}),
    "ORBIT, count bonus": ("ORBIT", {"bonus": "count"}),
    "OPROVI": ("OPROVI", {}),
    "LinearRFLTV": ("LinearRFLTV", {}),
    "OptimisticRFLTV": ("OptimisticRFLTV", {}),
}


def share_of_the_optimum(name, mdp, seed):
    """In the TV ball of the agent's radius. NaN if the agent refuses the rewards."""
    agent, settings = AGENTS[name]
    model = getattr(robust_agents, agent)("MlpPolicy", TabularEnv(mdp), seed=seed, **settings)
    try:
        model.learn(STEPS)
    except ValueError as error:
        if "rewards in [0, 1]" not in str(error):
            raise
        return np.nan
    ball = Uncertainty(radius=getattr(model, "current_radius", model.radius))
    return policy_value(mdp, model, ball) / solve(mdp, ball).value


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agents", nargs="+", choices=AGENTS, default=list(AGENTS))
    parser.add_argument("--problems", nargs="+", choices=PROBLEMS, default=list(PROBLEMS))
    parser.add_argument("--seeds", type=int, default=len(SEEDS))
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    seeds = SEEDS[: options.seeds]
    for name in options.agents:
        for problem in options.problems:
            cases = [(name, mdp, seed) for seed in seeds for mdp in PROBLEMS[problem](seed)]
            shares = Parallel(options.jobs)(delayed(share_of_the_optimum)(*case) for case in cases)
            shares = np.reshape(shares, (len(seeds), -1))
            solved = shares >= 0.9
            print(
                f"{name}, {problem}: {solved.sum()} of {solved.size} runs, and at least "
                f"{solved.sum(axis=0).min()} of {len(seeds)} seeds on each problem. "
                f"{np.isnan(shares).sum()} refused.",
                flush=True,
            )


if __name__ == "__main__":
    main()
