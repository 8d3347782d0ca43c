# ORCA (arXiv 2502.05397): ordered coverage of a demo. The policy must observe the step number.
- type: tracking
  align: orca
  demo: demos/
  encoder: pixels  # For a fixed camera and a plain background. For DINOv2, omit it and `size`.
  size: 8  # A coarse frame gives credit for coming near.
  weight: 10  # Coverage is at most 1, which is small beside SAC's initial entropy bonus.
  every: 50
