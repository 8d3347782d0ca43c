# ORCA (arXiv 2502.05397) with the default encoder. The policy must observe the step number.
- type: tracking
  align: orca
  demo: demos/
  size: 84  # Far cheaper than DINOv2's own 224 px.
  weight: 10  # Coverage is at most 1, which is small beside SAC's initial entropy bonus.
  every: 50
