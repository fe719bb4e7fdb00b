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
  pixels_per_cell: 8
steps: 6000
batch: 8
reuse: 2
size: [176, 288]
iterations: 6
optimiser: muon
rate: 0.0006
weight_decay: 0.02
workers: 4
