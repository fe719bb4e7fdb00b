// What the threads of a block do together. Sums are taken in a fixed order, so results repeat.
#pragma once

#include "../common/maths.h"

#define DYNVO_KERNEL(threads) extern "C" __global__ void __launch_bounds__(threads)
#define DYNVO_DEVICE __device__ __forceinline__

namespace dynvo {

// A sliced block has one cell in each lane of a warp; each of its warps does a slice of every cell's work.
constexpr int kWarp = 32, kSlices = 8, kThreads = kWarp * kSlices;

DYNVO_DEVICE int lane() { return threadIdx.x % kWarp; }
DYNVO_DEVICE int slice() { return threadIdx.x / kWarp; }

// Leaves each lane's totals in slice 0.
template <int N> DYNVO_DEVICE void sum_slices(float (&values)[N]) {
  __shared__ float totals[N][kWarp];
  for (int turn = kSlices - 1; turn >= 0; --turn) {
    if (slice() == turn) {
      DYNVO_UNROLL
      for (int n = 0; n < N; ++n) {
        if (turn < kSlices - 1) values[n] += totals[n][lane()];
        totals[n][lane()] = values[n];
      }
    }
    __syncthreads();
  }
}

template <int N> DYNVO_DEVICE void copy(const float* from, float* to) {
  DYNVO_UNROLL
  for (int n = 0; n < N; ++n) to[n] = from[n];
}

}  // namespace dynvo
