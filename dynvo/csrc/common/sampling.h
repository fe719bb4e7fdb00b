// Bilinear samples of an image, one position in each lane.
#pragma once

#include "lanes.h"

namespace dynvo {

// The step in inverse depth, near `d`, beyond which two neighbours are not one surface.
template <class Noise, class F> DYNVO_INLINE F depth_edge(Noise noise, F d) { return 2 * noise + 0.1f * d; }

using Corners = Square<Lanes>;

// Of the squares with these top left pixels. Neighbours in a row come in one 8-byte load.
DYNVO_INLINE Corners corners_at(const float* image, int width, const Places& places) {
  const auto pairs = [&](const float* row, int first) __attribute__((always_inline)) {
    return joined([&](int quad) {
      const uint32_t* at = places.at + 4 * quad + first;
      return (Floats<4>)Pack<double, 2>{load<double>(row + at[0]), load<double>(row + at[1])};
    });
  };
  const Lanes a = pairs(image, 0), b = pairs(image, 2), c = pairs(image + width, 0), d = pairs(image + width, 2);
  constexpr auto even = [](int l) { return l / 4 * 4 + l % 2 * 2 + l % 4 / 2 * kLanes; };
  constexpr auto odd = [](int l) { return l / 4 * 4 + l % 2 * 2 + l % 4 / 2 * kLanes + 1; };
  return {shuffled(a, b, even), shuffled(a, b, odd), shuffled(c, d, even), shuffled(c, d, odd)};
}

// The same of bytes, which are at least two rows of two.
DYNVO_INLINE Corners corners_at(const uint8_t* image, int width, const Places& places) {
  const Indices top = gather_bytes(image, places), low = gather_bytes(image + width - 2, places);
  return {to_lanes(top & 255), to_lanes(top >> 8 & 255), to_lanes(low >> 16 & 255), to_lanes(low >> 24 & 255)};
}

struct Sampler : Place<Lanes, Indices> {
  using Place::Place;
  using Place::operator();

  DYNVO_INLINE Corners corners(const float* image) const { return corners_at(image, width, index); }
  DYNVO_INLINE Lanes operator()(const float* image) const { return (*this)(corners(image)); }
};

// A level of a pyramid, sampled at positions of the finest.
struct Level {
  const float* data;
  int height, width;
  float scale;

  Level(const In<-1, -1>& image, int finest_width)
      : data(image.data()), height(image.shape(0)), width(image.shape(1)), scale(float(width) / finest_width) {}

  DYNVO_INLINE Sampler at(Lanes u, Lanes v) const {
    return {u * scale + (scale - 1) / 2, v * scale + (scale - 1) / 2, height, width};
  }
};

constexpr int kPatchWidth = kLanes / 2;

inline Lanes two_rows(const float* from, int down) {
  return side_by_side(load<Floats<kPatchWidth>>(from), load<Floats<kPatchWidth>>(from + down));
}

inline void store_two_rows(int32_t* to, int down, Indices values) {
  std::memcpy(to, &values, sizeof values / 2);
  std::memcpy(to + down, reinterpret_cast<const char*>(&values) + sizeof values / 2, sizeof values / 2);
}

// For the positions of two rows of neighbours. They mostly lie within four short rows, which load whole.
#if defined(__AVX2__)
struct PatchSampler : Sampler {
  int start;
  Indices across, down;
  bool close;

  DYNVO_INLINE PatchSampler(Lanes u, Lanes v, int height, int width) : Sampler(u, v, height, width) {
    const int column = std::min(std::max(left[0] - (kPatchWidth - 1) / 2, 0), width - kLanes);
    const int row = std::min(std::min(top[0], top[kPatchWidth - 1]), height - 4);
    start = row * width + column, across = left - column, down = top - row;
    close = column >= 0 && row >= 0 && !any_negative(across | down | (kLanes - 2 - across) | (2 - down));
  }

  DYNVO_INLINE Corners corners(const float* image) const {
    if (!close) return Sampler::corners(image);
    Lanes lefts[4], rights[4];
    DYNVO_UNROLL
    for (int r = 0; r < 4; ++r) {
      const Lanes row = load(image + start + r * width);
      lefts[r] = permuted(row, across), rights[r] = permuted(row, across + 1);
    }
    const auto pick = [&](const Lanes* rows) { return down > 1 ? rows[2] : down > 0 ? rows[1] : rows[0]; };
    return {pick(lefts), pick(rights), pick(lefts + 1), pick(rights + 1)};
  }
};
#else
using PatchSampler = Sampler;
#endif

}  // namespace dynvo
