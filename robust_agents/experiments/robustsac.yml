# RL Zoo's hyperparameters for --algo robustsac. What is left out keeps RobustSAC's default.
default: &default
  policy: MlpPolicy
  n_timesteps: 200000

Pendulum-v1: &pendulum
  <<: *default
  n_timesteps: 20000

RobustPendulum-v0: *pendulum
