# RL Zoo's hyperparameters for --algo rfltv. What is left out keeps RFLTV's default.
default: &default
  policy: MlpPolicy
  n_timesteps: 100000

CartPole-v1: &cartpole
  <<: *default
  n_timesteps: 50000

RobustCartPole-v0: *cartpole
