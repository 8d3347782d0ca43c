# TemporalOT (arXiv 2410.21795): optimal transport to a demo, near the diagonal only.
# The policy must observe the step number, and the trainer must read info["step_rewards"].
- type: tracking
  align: temporal_ot
  demo: demos/
  encoder: pixels  # For a fixed camera and a plain background. For DINOv2, omit it and `size`.
  size: 8  # A coarse frame gives credit for coming near.
  weight: 100  # Half the episode's length: a step without progress then costs about 5.
