// The pixels of a frame that are aligned against other frames. See direct/samples.py.
#pragma once

#include "view.h"

namespace dynvo::samples {

constexpr int kBlock = 4;
// A sample is a row: x, y, z, its weight, the variance of its inverse depth, and its brightness at each level of the
// pyramid.
constexpr int kWeight = 3, kVariance = 4, kBrightness = 5, kWidth = kBrightness + kLevels;
using Rows = In<-1, kWidth>;
using NewRows = Out<-1, kWidth>;

// Some rows, one in each lane.
struct Sample {
  Point<Lanes> point;
  Lanes weight, variance, brightness[kLevels];
};

DYNVO_INLINE Sample read(const Rows& rows, Indices numbers) {
  const Places places = numbers * kWidth;
  const Quad a = gather_four(rows.data(), places), b = gather_four(rows.data() + 4, places);
  return {{a[0], a[1], a[2]}, a[3], b[0], {b[1], b[2], b[3]}};
}

DYNVO_INLINE void write(const Sample& s, int count, float* rows) {
  scatter_four(rows, kWidth, count, {s.point.x, s.point.y, s.point.z, s.weight});
  scatter_four(rows + 4, kWidth, count, {s.variance, s.brightness[0], s.brightness[1], s.brightness[2]});
}

// For each block: its most textured pixel that has depth and lies at no depth edge, counted row by row,
// and that texture, or 0 if there is none.
inline void candidates(const View& view, Array<int32_t, -1, -1> pixels, Out<-1, -1> textures, int threads) {
  require_alike(2, pixels, textures);
  const int height = view.height, width = view.width;
  const float *contrast = view.contrasts[0].data(), *inverse_depth = view.inverse_depth.data(), noise = view.noise;
  require(pixels.shape(0) * kBlock == size_t(height) && pixels.shape(1) * kBlock == size_t(width) && width > kLanes + 2,
          "the image is not whole blocks");
  parallel_for(height / kBlock, threads, [&](int block) {
    float *best = scratch<float>(2 * width), *best_y = best + width;  // down each column of the block's rows
    best[0] = best_y[0] = best[width - 1] = best_y[width - 1] = 0;
    for (int next = 1; next < width - 1; next += kLanes) {
      const int x = std::min(next, width - 1 - kLanes);
      Lanes most_texture{}, its_y{};
      for (int y = std::max(block * kBlock, 1); y < std::min((block + 1) * kBlock, height - 1); ++y) {
        Lanes across{}, down{}, least = splat<Lanes>(INFINITY), most{};
        DYNVO_UNROLL
        for (int n = 0; n < 9; ++n) {
          const int r = n / 3 - 1, c = n % 3 - 1, at = (y + r) * width + x + c;
          const Lanes value = load(contrast + at), d = load(inverse_depth + at);
          across += float(c * (r ? 1 : 2)) * value, down += float(r * (c ? 1 : 2)) * value;  // Sobel
          least = min(least, d), most = max(most, d);
        }
        Lanes texture = least > 0 ? across * across + down * down + 1e-6f : Lanes{};
        texture = most - least < 0.75f * depth_edge(noise, least) ? texture : Lanes{};
        its_y = texture > most_texture ? splat<Lanes>(y) : its_y, most_texture = max(texture, most_texture);
      }
      store(&best[x], most_texture), store(&best_y[x], its_y);
    }
    for (int column = 0; column < width / kBlock; ++column) {
      const float* four = &best[column * kBlock];
      const int left = four[1] > four[0], right = 2 + (four[3] > four[2]);
      const int x = column * kBlock + left + (four[right] > four[left]) * (right - left);
      textures(block, column) = best[x], pixels(block, column) = int(best_y[x]) * width + x;
    }
  });
}

// The pixels have depth.
inline void take(const View& view, const int32_t* pixels, const float* weights, int count, float* rows, int threads) {
  parallel_spans(count, threads, [&](auto span) {
    const Indices pixel = span.load(pixels), row = view.row_of(pixel);
    const Lanes u = to_lanes(pixel - row * view.width), v = to_lanes(row);
    const Point<Lanes> point = point_at(u, v, 1 / gather(view.inverse_depth.data(), pixel), view.k);
    Sample sample{
        point, span.load(weights), splat<Lanes>(view.noise * view.noise), {gather(view.contrasts[0].data(), pixel)}};
    for (int level = 1; level < kLevels; ++level)
      sample.brightness[level] = Level(view.contrasts[level], view.width).at(u, v)(view.contrasts[level].data());
    write(sample, span.count, rows + span.first * kWidth);
  });
}

// The candidates of most merit whose cells are believed, as many as `rows` holds at most. Returns how many.
inline int select(const View& view, Array<const int32_t, -1, -1> candidates, In<-1, -1> merits, In<-1> belief,
                  NewRows rows, int threads) {
  require_alike(2, candidates, merits);
  view.require_cells(0, belief);
  const int count = candidates.size(), most = rows.shape(0);
  float *weights = scratch<float>(2 * count), *merit = weights + count;
  const Indices last = Indices{} + int(view.owners.size() - 1);
  parallel_spans(count, threads, [&](auto span) {
    const Indices pixel = min(max(span.load(candidates.data()), Indices{}), last);
    const Lanes weight = gather(belief.data(), gather(view.owners.data(), pixel));
    span.store(weights, weight),
        span.store(merit,
                   (weight > 0.1f) & (pixel == span.load(candidates.data())) ? span.load(merits.data()) : Lanes{});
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
    pixels[kept] = candidates.data()[i], weights[kept] = weights[i];
    kept += load<int32_t>(merit + i) > least;
  }
  take(view, pixels, weights, kept, rows.data(), threads);
  return kept;
}

// How a point would have seemed to move, for each second that the image takes to read out, had its row been
// taken with the middle one. `velocity` is the camera's twist a second.
inline Point<Lanes> readout_jacobian(const View& view, const Point<Lanes>& p, const double* velocity) {
  const Lanes later =
      clamp((p.y / max(p.z, splat<Lanes>(kMinDepth)) * view.k.fy + view.k.cy) / float(view.height) - 0.5f, -1, 1);
  const auto v = [&](int c) { return float(velocity[c]); };
  return {later * (v(0) + v(4) * p.z - v(5) * p.y), later * (v(1) + v(5) * p.x - v(3) * p.z),
          later * (v(2) + v(3) * p.y - v(4) * p.x)};
}

// Keyframes' samples as one set, where a view's rolling shutter would show them. Each set has its motion
// into the view, and its camera's velocity; the view's comes last. `readout_jacobians` gets how each point moves with
// the readout time, and `depth_jacobians` with the inverse depth that it was taken at, but for a shift along its new
// ray.
inline void place(const View& view, std::vector<Rows> sets, rigid::GivenMatrices motions,
                  rigid::GivenRows<6> velocities, float readout, NewRows placed, Out<3, -1> readout_jacobians,
                  Out<3, -1> depth_jacobians, int threads) {
  std::vector<size_t> starts{0};
  for (const Rows& set : sets) starts.push_back(starts.back() + set.shape(0));
  require_alike(2, readout_jacobians, depth_jacobians);
  require(sets.size() == motions.shape(0) && sets.size() + 1 == velocities.shape(0) &&
              placed.shape(0) == starts.back() && readout_jacobians.shape(1) == starts.back(),
          "the arrays do not fit the sets");
  for (size_t n = 0; n < sets.size(); ++n) {
    const Motion<float> motion = rigid::rounded(&motions(n, 0, 0));
    const int count = sets[n].shape(0);
    parallel_spans(count, threads, [&](auto span) {
      Sample sample = read(sets[n], span.numbers());
      const Point<Lanes> point = sample.point, moved = motion(point);
      const Point<Lanes> then = motion(readout_jacobian(view, point, &velocities(n, 0))),
                         now = readout_jacobian(view, moved, &velocities(sets.size(), 0));
      const Lanes at[3] = {moved.x, moved.y, moved.z}, shear[3] = {then.x - now.x, then.y - now.y, then.z - now.z};
      Lanes shown[3];
      for (int r = 0; r < 3; ++r) {
        const Lanes by_readout = shear[r] - motion.m[r][3];
        shown[r] = at[r] + readout * by_readout;
        span.store(&readout_jacobians(r, starts[n]), by_readout);
        span.store(&depth_jacobians(r, starts[n]), motion.m[r][3] * point.z);
      }
      sample.point = {shown[0], shown[1], shown[2]};
      write(sample, span.count, &placed(starts[n] + span.first, 0));
    });
  }
}

}  // namespace dynvo::samples
