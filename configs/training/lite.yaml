# The first of the runs that made the shipped weights.
format: 1
architecture:
  official: false
  stages: [[32, 1], [64, 2]]
  features: 32
  levels: 3
  hidden: 48
  correlation_width: 48
  motion_width: 32
  head_width: 32
  embedding: 8
  dilation: 3
  radius: 8
  iterations: 6
  depth_quantile: 0.5
  scaled_depth: 3.0
loss:
  decay: 0.8
  inverse_depth: 30
  coarse: 1.0
  matching: 0.5
  embedding: 1.0
  mover_boost: 8
  exponent: 0.6
  pixels_per_cell: 4
steps: 24000
batch: 4
size: [160, 224]
iterations: 3
rate: 0.0012
weight_decay: 0.02
warm_starts: 0.75
workers: 1
