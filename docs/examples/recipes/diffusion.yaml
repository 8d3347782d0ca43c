# Diffusion Reward (arXiv 2312.14134): negative entropy, an exploration bonus and the sparse reward.
# The paper's weights, 0.05 and 0.95, are for a trainer that recomputes the bonus for each batch.
#   rewardwrap fit diffusion expert/ --out models/diffusion
- type: diffusion
  model: models/diffusion
  weight: 0.5
  every: 50
  batch_size: 50
  precision: auto
- type: novelty
  weight: 0.01
  every: 50
  batch: 64
  precision: auto
- type: success
  key: is_success  # An entry of the env's info.
  pay: while_true
  every: 50
