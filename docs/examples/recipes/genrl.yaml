# GenRL (arXiv 2406.18043) with a video prompt, on real frames and not in a world model.
#   rewardwrap fit genrl videos/ --out models/genrl  # Expert and random episodes together.
- type: genrl
  model: models/genrl
  video: expert/0.npz
  weight: 5
  every: 50
