// Dense-SE3 on the GPU. A sliced block takes a tile of cells. Their neighbours pass through shared memory
// in chunks, and all the lanes of a warp read the same one, which costs a single broadcast.
// The grid is tiles across × tiles down × batch.
#pragma once

#include "blocks.cuh"

namespace dynvo::dense_se3 {

constexpr int kTileWidth = 8, kTileHeight = kWarp / kTileWidth;

struct Inputs {
  const float *field, *points, *target, *confidence, *embedding, *intrinsics;
  int height, width, channels, radius, exact;

  DYNVO_DEVICE size_t index(int row, int column) const { return (size_t(blockIdx.z) * height + row) * width + column; }

  DYNVO_DEVICE Neighbour<float> neighbour(size_t i) const {
    Neighbour<float> j;
    j.point = {points[3 * i], points[3 * i + 1], points[3 * i + 2]};
    copy<3>(target + 3 * i, j.target);
    copy<3>(confidence + 3 * i, j.confidence);
    return j;
  }

  // Embeddings are filled up with zeros to a width known when compiling, so that they fit in registers.
  DYNVO_DEVICE float code(size_t i, int c) const { return c < channels ? embedding[i * channels + c] : 0; }
};

// This thread's cell. Lanes past the grid's edge repeat its last cell, since they must reach every barrier.
template <int Width> struct Own {
  int row, column;
  bool writes;
  size_t index;
  float embedding[Width];

  DYNVO_DEVICE explicit Own(const Inputs& in) {
    row = blockIdx.y * kTileHeight + lane() / kTileWidth, column = blockIdx.x * kTileWidth + lane() % kTileWidth;
    writes = slice() == 0 && row < in.height && column < in.width;
    row = min(row, in.height - 1), column = min(column, in.width - 1);
    index = in.index(row, column);
    DYNVO_UNROLL
    for (int c = 0; c < Width; ++c) embedding[c] = in.code(index, c);
  }
};

template <int Width, class Extra> struct alignas(16) Staged {  // aligned for loads of four floats
  float embedding[Width];
  Neighbour<float> cell;
  int row, column;
  Extra extra;
};

// Calls visit(staged, affinity) for this slice's share of the cells in reach of the tile.
// Lanes out of reach get affinity 0. `read_extra(index)` gives what else is to be staged.
template <int Chunk, int Width, class Read, class Visit>
DYNVO_DEVICE void for_each_neighbour(const Inputs& in, const Own<Width>& own, Read read_extra, Visit visit) {
  __shared__ Staged<Width, decltype(read_extra(0))> staged[Chunk];
  constexpr int kLoaders = kThreads / Chunk;  // threads for each staged cell
  const int tile_top = blockIdx.y * kTileHeight, tile_left = blockIdx.x * kTileWidth;
  const int top = max(0, tile_top - in.radius), left = max(0, tile_left - in.radius);
  const int columns = min(in.width, tile_left + kTileWidth + in.radius) - left;
  const int count = columns * (min(in.height, tile_top + kTileHeight + in.radius) - top);
  const int slot = threadIdx.x / kLoaders, part = threadIdx.x % kLoaders;
  for (int first = 0; first < count; first += Chunk) {
    if (first + slot < count) {
      auto& j = staged[slot];
      const int row = top + (first + slot) / columns, column = left + (first + slot) % columns;
      const size_t index = in.index(row, column);
      for (int c = part; c < Width; c += kLoaders) j.embedding[c] = in.code(index, c);
      if (part == 0) j.cell = in.neighbour(index), j.row = row, j.column = column, j.extra = read_extra(index);
    }
    __syncthreads();
    for (int n = slice(); n < min(Chunk, count - first); n += kSlices) {
      const auto& j = staged[n];
      float distance = 0;
      DYNVO_UNROLL
      for (int c = 0; c < Width; ++c) {
        const float difference = own.embedding[c] - j.embedding[c];
        distance += difference * difference;
      }
      const int apart = max(abs(own.row - j.row), abs(own.column - j.column));
      visit(j, apart <= in.radius ? affinity(distance) : 0.f);
    }
    __syncthreads();
  }
}

template <int Width> DYNVO_DEVICE void forward(const Inputs& in, float* step, float* hessian, float* moved) {
  const Own<Width> own(in);
  const Intrinsics k = intrinsics_of(in.intrinsics, blockIdx.z);
  const float* pose = in.field + 7 * own.index;
  const auto motion = Motion<float>::from_pose(pose);
  Normal<float> normal;
  for_each_neighbour<128>(
      in, own, [](size_t) { return 0; },
      [&](const Staged<Width, int>& j, float a) {
        Pair<float>(motion(j.cell.point), j.cell.target, a, k).add_to(normal, j.cell.confidence, k, in.exact);
      });
  sum_slices(normal.h);
  sum_slices(normal.b);
  if (!own.writes) return;
  float twist[6];
  damp(normal);
  normal.solve(twist);
  copy<6>(twist, step + 6 * own.index);
  copy<21>(normal.h, hessian + 21 * own.index);
  apply_twist(twist, pose, moved + 7 * own.index);
}

template <int Width>
DYNVO_DEVICE void backward(const Inputs& in, const float* step, const float* adjoint, float* by_target,
                           float* by_confidence, float* by_embedding) {
  const auto read_solved = [&](size_t i) {
    Solved<float> solved;
    solved.motion = Motion<float>::from_pose(in.field + 7 * i);
    copy<6>(step + 6 * i, solved.step);
    copy<6>(adjoint + 6 * i, solved.adjoint);
    return solved;
  };
  const Own<Width> own(in);
  const Intrinsics k = intrinsics_of(in.intrinsics, blockIdx.z);
  const Neighbour<float> me = in.neighbour(own.index);
  const Solved<float> my = read_solved(own.index);
  float target[3] = {}, confidence[3] = {}, pull[Width] = {};
  for_each_neighbour<64>(in, own, read_solved, [&](const Staged<Width, Solved<float>>& j, float a) {
    const float scale = exchange(me, my, j.cell, j.extra, a, k, in.exact, target, confidence);
    DYNVO_UNROLL
    for (int c = 0; c < Width; ++c) pull[c] += scale * (own.embedding[c] - j.embedding[c]);
  });
  sum_slices(target);
  sum_slices(confidence);
  sum_slices(pull);
  if (!own.writes) return;
  copy<3>(target, by_target + 3 * own.index);
  copy<3>(confidence, by_confidence + 3 * own.index);
  DYNVO_UNROLL
  for (int c = 0; c < Width; ++c)
    if (c < in.channels) by_embedding[own.index * in.channels + c] = pull[c];
}

// u = H⁻¹ ∂L/∂x, with a thread for each cell.
DYNVO_KERNEL(kThreads) dense_se3_adjoint(const float* hessian, const float* by_step, int cells, float* adjoint) {
  const size_t i = size_t(blockIdx.x) * kThreads + threadIdx.x;
  if (i >= size_t(cells)) return;
  Normal<float> normal;
  float u[6];
  copy<21>(hessian + 21 * i, normal.h);
  copy<6>(by_step + 6 * i, normal.b);
  normal.solve(u);
  copy<6>(u, adjoint + 6 * i);
}

#define DYNVO_PARAMETERS                                                                                         \
  const float *field, const float *points, const float *target, const float *confidence, const float *embedding, \
      const float *intrinsics, int height, int width, int channels, int radius, int exact
#define DYNVO_INPUTS \
  Inputs { field, points, target, confidence, embedding, intrinsics, height, width, channels, radius, exact }

#define DYNVO_DENSE_SE3(Width)                                                                                    \
  DYNVO_KERNEL(kThreads) dense_se3_forward_##Width(DYNVO_PARAMETERS, float* step, float* hessian, float* moved) { \
    forward<Width>(DYNVO_INPUTS, step, hessian, moved);                                                           \
  }                                                                                                               \
  DYNVO_KERNEL(kThreads)                                                                                          \
  dense_se3_backward_##Width(DYNVO_PARAMETERS, const float* step, const float* adjoint, float* by_target,         \
                             float* by_confidence, float* by_embedding) {                                         \
    backward<Width>(DYNVO_INPUTS, step, adjoint, by_target, by_confidence, by_embedding);                         \
  }

DYNVO_DENSE_SE3(8)
DYNVO_DENSE_SE3(16)
DYNVO_DENSE_SE3(32)
DYNVO_DENSE_SE3(64)

}  // namespace dynvo::dense_se3
