# BootIfOL (arXiv 2302.06540): the encoders keep training against the agent's own episodes.
#   rewardwrap fit contrastive expert/ --negatives random/ --out models/contrastive
- type: contrastive
  model: models/contrastive
  demo: expert/
  pick: one
  keep_learning: true
  training: {warmup: 5, every: 200}  # For a run of thousands of steps. Omit it for millions.
  weight: 5
  every: 50
  precision: auto
