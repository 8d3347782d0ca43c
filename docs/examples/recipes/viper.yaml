# VIPER (arXiv 2305.14343): the likelihood under a model of expert videos, and an exploration bonus.
#   rewardwrap fit viper expert/ --out models/viper
- type: viper
  model: models/viper
  every: 50
  batch_size: 50
- type: novelty
  weight: 0.01  # The bonus starts in the tens, and a replay buffer keeps its early values.
  every: 50
  batch: 64
  precision: auto
