# Similarity to a goal image: the last frame of each demo.
- type: similarity
  image: demos/
  encoder: pixels  # For a fixed camera and a plain background. For DINOv2, omit it and `size`.
  size: 8  # A coarse frame gives credit for coming near.
  # The cosines of one scene differ very little. Choose std so that a failure scores about -5.
  standardise: {mean: 1, std: 0.00008}
  every: 50
