// The bi-Laplacian solve (I + L) u = values, by conjugate gradients with the diagonal as preconditioner.
// One block takes one channel of one image, so it needs only barriers, and decides by itself when to stop.
// The grid is channels × batch.
#pragma once

#include "blocks.cuh"

namespace dynvo::laplacian {

constexpr int kMaxThreads = 1024, kMaxSteps = 5000;
// On the squared residual: relative to the values, and a floor above the denormals.
// The matrix is at least I, so the error is no larger than the residual.
constexpr float kTolerance = 1e-13f, kNegligible = 1e-35f;

// Gives every thread the block's total. The block is whole warps.
DYNVO_DEVICE float sum_block(float value) {
  __shared__ float parts[kMaxThreads], columns[kWarp];
  parts[threadIdx.x] = value;
  __syncthreads();
  if (threadIdx.x < kWarp) {
    for (unsigned n = threadIdx.x + kWarp; n < blockDim.x; n += kWarp) value += parts[n];
    columns[threadIdx.x] = value;
  }
  __syncthreads();
  float total = 0;
  DYNVO_UNROLL
  for (int n = 0; n < kWarp; ++n) total += columns[n];
  return total;
}

struct Edges {
  const float *across, *down;
  int cells, width;

  // Calls visit(weight, neighbour) for each edge of cell i.
  template <class Visit> DYNVO_DEVICE void of(int i, Visit visit) const {
    if (i > 0) visit(across[i - 1], i - 1);
    if (i + 1 < cells) visit(across[i], i + 1);
    if (i >= width) visit(down[i - width], i - width);
    if (i + width < cells) visit(down[i], i + width);
  }

  // (L x)[i], from differences: a diagonal less its neighbours would cancel badly under strong edges.
  DYNVO_DEVICE float pull(const float* x, int i) const {
    float sum = 0;
    of(i, [&](float weight, int j) { sum += weight * (x[i] - x[j]); });
    return sum;
  }
};

// values, smooth: batch × channels × cells; scratch: four times that.
// weights: batch × (across, down) × cells, where `across` is zero in the last column.
DYNVO_KERNEL(kMaxThreads)
laplacian_solve(const float* values, const float* weights, int cells, int width, float* scratch, float* smooth) {
  const size_t plane = (size_t(blockIdx.y) * gridDim.x + blockIdx.x) * cells;
  const float *given = values + plane, *across = weights + size_t(blockIdx.y) * 2 * cells;
  const Edges edges{across, across + cells, cells, width};
  float *u = smooth + plane, *residual = scratch + 4 * plane, *direction = residual + cells;
  float *product = direction + cells, *scale = product + cells;

  float size = 0, left = 0;
  for (int i = threadIdx.x; i < cells; i += blockDim.x) {
    float diagonal = 1;
    edges.of(i, [&](float weight, int) { diagonal += weight; });
    const float r = -edges.pull(given, i), s = 1 / diagonal;
    u[i] = given[i], residual[i] = r, scale[i] = s, direction[i] = s * r;
    size += s * given[i] * given[i], left += s * r * r;
  }
  const float enough = kTolerance * sum_block(size) + kNegligible;
  left = sum_block(left);

  for (int step = 0; step < kMaxSteps && left > enough; ++step) {
    float curvature = 0, next = 0;
    for (int i = threadIdx.x; i < cells; i += blockDim.x) {
      const float p = direction[i], q = p + edges.pull(direction, i);
      product[i] = q, curvature += p * q;
    }
    const float length = left / sum_block(curvature);
    for (int i = threadIdx.x; i < cells; i += blockDim.x) {
      const float r = residual[i] - length * product[i];
      residual[i] = r, next += scale[i] * r * r;
    }
    next = sum_block(next);
    const float kept = next / left;
    for (int i = threadIdx.x; i < cells; i += blockDim.x) {
      const float p = direction[i];
      u[i] += length * p, direction[i] = scale[i] * residual[i] + kept * p;
    }
    left = next;
    __syncthreads();
  }
  // NaN ends the loop early; it must then show in the result, as it does in a direct solve.
  if (left != left)
    for (int i = threadIdx.x; i < cells; i += blockDim.x) u[i] = left;
}

}  // namespace dynvo::laplacian
