# The paper's plain model on small generated scenes: enough to track with, and far from the paper's accuracy.
format: 1
frozen_context: true
loss:
  decay: 0.8
  inverse_depth: 30
  coarse: 1.0
  matching: 0.5
  embedding: 1.0
  mover_boost: 8
  exponent: 0.6
  pixels_per_cell: 4
steps: 3000
batch: 4
size: [96, 144]
iterations: 4
optimiser: muon
rate: 0.001
weight_decay: 0.02
streets: 0.35
save_every: 200
