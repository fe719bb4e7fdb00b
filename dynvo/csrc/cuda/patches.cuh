// Patch cues on the GPU. In a sliced block, each slice takes one row of a cell's pixels.
#pragma once

#include "blocks.cuh"

namespace dynvo::patches {

static_assert(kSlices == kCell, "a slice for each row");

struct Sampler : Place<float, int> {
  DYNVO_DEVICE Sampler(float u, float v, int height, int width) : Place(u, v, height, width) {}

  DYNVO_DEVICE Square<float> corners(const float* image) const {
    return {image[index], image[index + 1], image[index + width], image[index + width + 1]};
  }
};

// The field has `cells` in all, in grids of rows × columns.
DYNVO_KERNEL(kThreads)
compare_patches(const float* field, const float* grey1, const float* inverse_depth1, const float* grey2,
                const float* inverse_depth2, const float* intrinsics, int cells, int rows, int columns, float* cues) {
  const int wanted = blockIdx.x * kWarp + lane(), cell = min(wanted, cells - 1);
  const int height = rows * kCell, width = columns * kCell;
  const int batch = cell / (rows * columns), top = cell / columns % rows * kCell, left = cell % columns * kCell;
  const size_t image = size_t(batch) * height * width;
  const float* inverse_depth = inverse_depth1 + image + top * width + left;
  const int y = top + slice(), above = y > 0 ? -width : 0, below = y + 1 < height ? width : 0;
  const float* grey = grey1 + image + y * width + left;
  const Image other{grey2 + image, inverse_depth2 + image, height, width};
  const Intrinsics k = intrinsics_of(intrinsics, batch);
  const float centre = abs(inverse_depth[kCentre * width + kCentre]);
  const auto motion = Motion<float>::from_pose(field + 7 * cell);
  float sums[kSums] = {};
  for (int x = 0; x < kCell; ++x) {
    const Pixel<float> pixel{inverse_depth[slice() * width + x], grey[x],
                             0.5f * (grey[x + (left + x + 1 < width)] - grey[x - (left + x > 0)]),
                             0.5f * (grey[x + below] - grey[x + above])};
    const Point<float> to = landing(float(left + x), float(y), pixel.inverse_depth, motion, k);
    add_pixel(pixel, centre, look_at<Sampler>(to, other), sums);
  }
  sum_slices(sums);
  if (slice() == 0 && wanted < cells) write_cues(sums, cues + kCues * cell);
}

}  // namespace dynvo::patches
