"""Plan exactly on the cliff, and picture the nominal route beside the robust one."""

import gymnasium as gym
from matplotlib.figure import Figure

from robust_gym import Uncertainty
from robust_gym.tabular import TabularMDP, plot_plan, policy_value, solve

env = gym.make("RobustCliffWalking-v0")
mdp = TabularMDP.from_env(env)
slippery = TabularMDP.from_env(gym.make("RobustCliffWalking-v0", slip=0.1))
plans = {"Nominal": solve(mdp), "Robust, TV 0.1": solve(mdp, Uncertainty("tv", radius=0.1))}

figure = Figure(figsize=(7, 5), layout="constrained")
for ax, (name, plan) in zip(figure.subplots(2), plans.items(), strict=True):
    returns = policy_value(mdp, plan), policy_value(slippery, plan)
    title = "{}: return {:.1f}, or {:.1f} at slip 0.1".format(name, *returns)
    plot_plan(plan, env, ax=ax).set_title(title)
    print(title)
figure.savefig("cliff.png")
