// Correlation lookup on the GPU, a level in each launch. A thread takes one of the 8×8 cells under a window.
// A block's windows are neighbours, which overlap and so share the cache.
#pragma once

#include "blocks.cuh"

namespace dynvo::lookup {

constexpr int kUnder = kMargin * kMargin, kWindows = kThreads / kUnder;

// This thread's place: under the window of cell `i`, at (x, y).
struct Under {
  int slot, place, x, y;
  bool real;  // threads past the last cell repeat it, since they must reach the barrier
  size_t i;

  DYNVO_DEVICE explicit Under(int total) {
    slot = threadIdx.x / kUnder, place = threadIdx.x % kUnder, x = place % kMargin, y = place / kMargin;
    const int cell = blockIdx.x * kWindows + slot;
    real = cell < total, i = min(cell, total - 1);
  }
};

// features: `total` cells × channels, with `cells` in each image. This is level `number` of `count`.
DYNVO_KERNEL(kThreads)
lookup_forward(const float* features, const float* level, const float* at, int total, int cells, int rows, int channels,
               int columns, int number, int count, float* samples) {
  __shared__ float dots[kWindows][kMargin][kMargin];
  const Under t(total);
  const Window w(rows, channels, columns, number, t.i / cells, at + 3 * t.i);
  const float *mine = features + t.i * channels, *theirs = level + w.start + t.y * w.row + t.x;
  float dot = 0;
  for (int c = 0; c < channels; ++c) dot += mine[c] * theirs[c * w.channel];
  dots[t.slot][t.y][t.x] = dot;
  __syncthreads();
  if (!t.real || t.place >= kWindow) return;
  const int x = t.place / kSide, y = t.place % kSide;
  const auto& d = dots[t.slot];
  samples[(t.i * count + number) * kWindow + t.place] =
      bilinear(d[y][x], d[y][x + 1], d[y + 1][x], d[y + 1][x + 1], w.x, w.y);
}

// Adds to by_features and by_level. Windows overlap, so the latter takes atomic sums, in no fixed order.
DYNVO_KERNEL(kThreads)
lookup_backward(const float* features, const float* level, const float* at, int total, int cells, int rows,
                int channels, int columns, int number, int count, const float* by_samples, float* by_features,
                float* by_level) {
  __shared__ float by_dots[kWindows][kUnder];
  const Under t(total);
  const Window w(rows, channels, columns, number, t.i / cells, at + 3 * t.i);
  const float* given = by_samples + (t.i * count + number) * kWindow;
  const auto read = [&](int x, int y) { return min(x, y) >= 0 && max(x, y) < kSide ? given[kSide * x + y] : 0.f; };
  const float by_dot =
      bilinear(read(t.x, t.y), read(t.x - 1, t.y), read(t.x, t.y - 1), read(t.x - 1, t.y - 1), w.x, w.y);
  by_dots[t.slot][t.place] = by_dot;
  __syncthreads();
  if (!t.real) return;
  for (int c = 0; c < channels; ++c)
    atomicAdd(by_level + w.start + t.y * w.row + c * w.channel + t.x, by_dot * features[t.i * channels + c]);
  for (int c = t.place; c < channels; c += kUnder) {
    const float* theirs = level + w.start + c * w.channel;
    float sum = 0;
    for (int n = 0; n < kUnder; ++n) sum += by_dots[t.slot][n] * theirs[n / kMargin * w.row + n % kMargin];
    by_features[t.i * channels + c] += sum;
  }
}

}  // namespace dynvo::lookup
