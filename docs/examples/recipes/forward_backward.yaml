# GenReward's frame-level reward (arXiv 2512.00961), added to the sparse task reward.
# The sizes suit a run of thousands of steps on a CPU. The defaults are the paper's.
- type: forward_backward
  video: demos/
  encoder: pixels  # For a fixed camera and a plain background. For DINOv2, omit it and `size`.
  size: 12
  warmup: 1500
  training: {hidden: 64, z_dim: 16, batch: 128, learning_rate: 0.001, gamma: 0.9, tau: 0.05}
  weight: 0.03
  every: 10
- type: success
  key: is_success  # An entry of the env's info.
  pay: while_true
  every: 10
