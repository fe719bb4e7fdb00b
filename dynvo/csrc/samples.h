// The pixels of a frame that are aligned against other frames. See selection.py.
#pragma once

#include "view.h"

namespace dynvo::samples {

constexpr int kBlock = 4;
// A sample is a row: x, y, z, its weight, the variance of its inverse depth, and its brightness at each level of the pyramid.
constexpr int kWeight = 3, kVariance = 4, kBrightness = 5, kWidth = kBrightness + kLevels;
using Rows = In<-1, kWidth>;
using NewRows = Out<-1, kWidth>;

// For each block: its most textured pixel that has depth and lies at no depth edge, counted row by row,
// and that texture, or 0 if there is none.
inline void candidates(const View& view, Array<int32_t, -1, -1> pixels, Out<-1, -1> textures, int threads) {
  require_alike(2, pixels, textures);
  const int height = view.height, width = view.width;
  const float *contrast = view.contrasts[0].data(), *inverse = view.inverse.data(), noise = view.noise;
  require(pixels.shape(0) * kBlock == size_t(height) && pixels.shape(1) * kBlock == size_t(width) && width > kLanes + 2,
          "the image is not whole blocks");
#pragma omp parallel for num_threads(threads)
  for (int block = 0; block < height / kBlock; ++block) {
    std::vector<float> best(width), best_y(width);  // down each column of the block's rows
    for (int next = 1; next < width - 1; next += kLanes) {
      const int x = std::min(next, width - 1 - kLanes);
      Lanes most_texture{}, its_y{};
      for (int y = std::max(block * kBlock, 1); y < std::min((block + 1) * kBlock, height - 1); ++y) {
        Lanes across{}, down{}, least = splat<Lanes>(INFINITY), most{};
        DYNVO_UNROLL
        for (int n = 0; n < 9; ++n) {
          const int r = n / 3 - 1, c = n % 3 - 1, at = (y + r) * width + x + c;
          const Lanes value = load(contrast + at), d = load(inverse + at);
          across += float(c * (r ? 1 : 2)) * value, down += float(r * (c ? 1 : 2)) * value;  // Sobel
          least = lesser(least, d), most = greater(most, d);
        }
        Lanes texture = least > 0 ? across * across + down * down + 1e-6f : Lanes{};
        texture = most - least < 2 * noise + 0.06f * least ? texture : Lanes{};
        its_y = texture > most_texture ? splat<Lanes>(y) : its_y, most_texture = greater(texture, most_texture);
      }
      store(&best[x], most_texture), store(&best_y[x], its_y);
    }
    for (int column = 0; column < width / kBlock; ++column) {
      const float* four = &best[column * kBlock];
      const int left = four[1] > four[0], right = 2 + (four[3] > four[2]);
      const int x = column * kBlock + left + (four[right] > four[left]) * (right - left);
      textures(block, column) = best[x], pixels(block, column) = int(best_y[x]) * width + x;
    }
  }
}

// Fills all but the weights. The pixels have depth.
inline void take(const View& view, const int32_t* pixels, int count, float* rows) {
  for_each_span(count, [&](auto span) {
    const Indices pixel = span.load(pixels), y = truncate((to_lanes(pixel) + 0.5f) / float(view.width));
    const Indices over = pixel - y * view.width, row = y + (over < 0) - (over >= view.width);  // past float32's integers
    const Lanes u = to_lanes(pixel - row * view.width), v = to_lanes(row);
    const Point<Lanes> point = point_at(u, v, 1 / gather(view.inverse.data(), pixel), view.k);
    Lanes columns[kWidth] = {point.x, point.y, point.z, {}, splat<Lanes>(view.noise * view.noise), gather(view.contrasts[0].data(), pixel)};
    for (int level = 1; level < kLevels; ++level)
      columns[kBrightness + level] = sampler_in(view.contrasts[level], view.width, u, v)(view.contrasts[level].data());
    for (int l = 0; l < span.count; ++l)
      for (int c = 0; c < kWidth; ++c)
        if (c != kWeight) rows[(span.first + l) * kWidth + c] = columns[c][l];
  });
}

// The candidates of most merit whose cells are believed, as many as `rows` holds at most. Returns how many.
inline int select(const View& view, Array<const int32_t, -1, -1> candidates, In<-1, -1> merits, In<-1> belief, NewRows rows) {
  require_alike(2, candidates, merits);
  view.require_cells(0, belief);
  const int count = candidates.size(), most = rows.shape(0);
  float *weights = scratch<float>(2 * count), *merit = weights + count;
  const Indices last = Indices{} + int(view.owners.size() - 1);
  for_each_span(count, [&](auto span) {
    const Indices pixel = lesser(greater(span.load(candidates.data()), Indices{}), last);
    const Lanes weight = gather(belief.data(), gather(view.owners.data(), pixel));
    span.store(weights, weight), span.store(merit, (weight > 0.1f) & (pixel == span.load(candidates.data())) ? span.load(merits.data()) : Lanes{});
  });
  // Positive floats are in the order of their bits, so this finds about the largest that more than `most` reach.
  int32_t least = 0;
  for (int32_t bit = 1 << 30; bit >= 1 << 16; bit >>= 1) {
    Indices reached{};
    for_each_span(count, [&](auto span) { reached -= (Indices)span.load(merit) >= (least | bit); });
    if (sum(to_lanes(reached)) > most) least |= bit;
  }
  if (least) least += (1 << 16) - 1;
  int32_t* pixels = scratch<int32_t>(count + 1);
  int kept = 0;
  for (int i = 0; i < count && kept < most; ++i) {
    pixels[kept] = candidates.data()[i], rows(kept, kWeight) = weights[i];
    kept += load<int32_t>(merit + i) > least;
  }
  take(view, pixels, kept, rows.data());
  return kept;
}

// Several sets of samples as one, each after its motion. `levers` gets how each point moves with the inverse
// depth that it was taken at, but for a shift along its new ray.
inline void place(std::vector<Rows> sets, rigid::GivenMatrices motions, NewRows placed, Out<-1, 3> levers) {
  require_alike(1, placed, levers);
  require(sets.size() == motions.shape(0), "each set takes a motion");
  float *to = placed.data(), *lever = levers.data();
  for (size_t n = 0; n < sets.size(); ++n) {
    require(to + sets[n].size() <= placed.data() + placed.size(), "the samples do not fit");
    const Motion<float> motion = rigid::rounded(&motions(n, 0, 0));
    for (const float *from = sets[n].data(), *end = from + sets[n].size(); from < end; from += kWidth, to += kWidth, lever += 3) {
      const Point<float> moved = motion(Point<float>{from[0], from[1], from[2]});
      std::memcpy(to + kWeight, from + kWeight, (kWidth - kWeight) * sizeof(float));
      to[0] = moved.x, to[1] = moved.y, to[2] = moved.z;
      for (int r = 0; r < 3; ++r) lever[r] = motion.m[r][3] * from[2];
    }
  }
}

}  // namespace dynvo::samples
