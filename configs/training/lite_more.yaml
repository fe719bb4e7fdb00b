# The second run that made the shipped weights. Give the first one's with --weights.
format: 1
start_from: lite
radius: 6
loss:
  decay: 0.8
  inverse_depth: 30
  coarse: 1.0
  matching: 0.5
  embedding: 1.0
  mover_boost: 8
  exponent: 0.6
  pixels_per_cell: 4
steps: 21000
batch: 4
size: [160, 224]
iterations: 3
rate: 0.0008
weight_decay: 0.02
warm_starts: 0.75
workers: 1
seed: 1
