// What a field of motions does to the coarse grid, with a thread for each cell.
#pragma once

#include "blocks.cuh"

namespace dynvo {

DYNVO_KERNEL(kThreads)
induce(const float* field, const float* inverse_depth, const float* intrinsics, int cells, int height, int width,
       float* points, float* seen, float* motion) {
  const int i = blockIdx.x * kThreads + threadIdx.x;
  if (i < cells) induce_cell(field, inverse_depth, intrinsics, i, height, width, points, seen, motion);
}

}  // namespace dynvo
