# The last run that made the shipped `lite`. Its teacher is the result of `lite_more`, pruned.
format: 1
teacher: pruned.safetensors
architecture:
  official: false
  stages: [[32, 2]]
  features: 32
  levels: 3
  hidden: 32
  correlation_width: 32
  motion_width: 32
  head_width: 32
  embedding: 8
  dilation: 3
  radius: 6
  iterations: 6
  depth_quantile: 0.5
  scaled_depth: 3.0
loss:
  decay: 0.8
  inverse_depth: 30
  coarse: 1.0
  embedding: 1.0
  imitation: 1.5
  mover_boost: 8
  exponent: 0.6
  pixels_per_cell: 4
steps: 16000
batch: 4
reuse: 2
size: [160, 224]
iterations: 3
optimiser: muon
rate: 0.0008
weight_decay: 0.02
warm_starts: 0.7
seed: 5
