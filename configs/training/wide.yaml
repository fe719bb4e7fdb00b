# Makes the shipped `wide`, for pairs with long flow and no motion to start from.
# It starts from the result of `lite_more`, pruned.
format: 1
start_from: pruned.safetensors
loss:
  decay: 0.8
  inverse_depth: 30
  coarse: 1.0
  matching: 0.5
  embedding: 1.0
  mover_boost: 8
  exponent: 0.6
  pixels_per_cell: 4
steps: 9000
batch: 6
size: [160, 256]
iterations: 3
optimiser: muon
rate: 0.0008
weight_decay: 0.02
warm_starts: 0.65
streets: 0.55
workers: 1
seed: 2
