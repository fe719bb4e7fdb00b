# The authors' schedule for the plain model. Give the data set's folder with --data.
format: 1
data: flyingthings3d
# exclude: RAFT-3D/misc/exclude.txt  # the frames that the authors leave out
size: [368, 768]
scene_scale: 0.2
loss:
  flow: 0.5 # the authors average the errors along x and y, where dynvo adds them
  revision: 0.1
  inverse_depth: 100
steps: 200000
batch: 4
iterations: 12
optimiser: adam
schedule: one_cycle
rate: 0.0002
precision: float32
workers: 4
save_every: 1000
