// Fractions of a pixel for disparities, from the images' brightness. See depth.py.
#pragma once

#include "../common/sampling.h"

namespace dynvo::subpixel {

constexpr int kReach = 3;             // of the window
constexpr float kAlike = 2.1f;        // pixels of disparity, and a fifth more for each row
constexpr float kSteadiness = 3e-5f;  // the weight of the neighbours' mean, as a sum of squared slopes

inline Lanes middle(Lanes a, Lanes b, Lanes c) { return max(min(a, b), min(max(a, b), c)); }

// Of 3×3 pixels round each, `step` apart.
template <class Span> Lanes median(const float* const* rows, Span span, int step) {
  Lanes low[3], mid[3], high[3];
  for (int n = 0; n < 3; ++n) {
    const Lanes a = span.load(rows[n] - step), b = span.load(rows[n]), c = span.load(rows[n] + step);
    low[n] = min(min(a, b), c), mid[n] = middle(a, b, c), high[n] = max(max(a, b), c);
  }
  return middle(max(max(low[0], low[1]), low[2]), middle(mid[0], mid[1], mid[2]), min(min(high[0], high[1]), high[2]));
}

// Row y from those above and below it: their mean, or at an edge the one of more similar brightness.
inline void interpolate(const In<-1, -1>& image, const Out<-1, -1>& disparities, int y) {
  const int above = y ? y - 1 : 1, below = y + 1;
  for_each_span(image.shape(1), [&](auto span) {
    const auto unlike = [&](int row) { return abs(span.load(&image(row, 0)) - span.load(&image(y, 0))); };
    const Lanes a = span.load(&disparities(above, 0)), b = span.load(&disparities(below, 0));
    const Indices is_surface = (min(a, b) > 0) & (abs(a - b) < kAlike);
    span.store(&disparities(y, 0), is_surface ? (a + b) / 2 : unlike(above) < unlike(below) ? a : b);
  });
}

// One Lucas-Kanade step for each pixel, over the neighbours that have nearly its disparity. The window's
// surface may slant downwards, as a road does, and the images may differ in brightness there.
// Given disparities are negative in holes, and refined ones 0. A pixel with few such neighbours becomes a hole,
// as does a blank one. With a `step` of 2, the even rows are interpolated.
inline void refine(In<-1, -1> left, In<-1, -1> right, In<-1, -1> given, int step, int least_neighbours, float blank,
                   float least, float stretch, In<-1> column_offsets, In<-1> row_offsets, Out<-1, -1> refined,
                   int threads) {
  require_alike(2, left, right, given, refined);
  require(step == 1 || step == 2, "the step must be 1 or 2");
  const int height = left.shape(0), width = left.shape(1), down = whole_lanes(width) + kLanes;
  require(column_offsets.size() == size_t(width) && row_offsets.size() == size_t(height),
          "the offsets do not fit the images");
  // Each pixel's disparity d, slope g and g·d + its error of brightness, with holes all round the image.
  const size_t plane = size_t(height + 2 * kReach) * down + 2 * kLanes;
  float *const disparities = scratch<float>(3 * plane) + kReach * down + kLanes, *const slopes = disparities + plane,
               *const products = slopes + plane;
  double mine = 1e-3, theirs = mine;
  for (int y = 0; y < height; y += 8)
    for (int x = 0; x < width; x += 2) mine += left(y, x), theirs += right(y, x);
  const float gain = mine / theirs;  // the cameras' exposures may differ
  parallel_for(height + 2 * kReach, threads, [&](int line) {
    const int y = line - kReach;
    const ptrdiff_t row = ptrdiff_t(y) * down;
    const int filled = y >= 0 && y < height ? width : 0;
    for (int x : {-kLanes, filled}) {
      const int count = x < 0 ? kLanes : down - kLanes - filled + (y + 1 == height + kReach) * kLanes;
      std::fill_n(disparities + row + x, count, -9.f), std::fill_n(slopes + row + x, count, 0.f),
          std::fill_n(products + row + x, count, 0.f);
    }
    if (!filled) return;
    float* lines = scratch<float, 1>(5 * (down + kLanes));
    const auto with_ends = [&](const In<-1, -1>& image, int row, int slot) {
      float* line = lines + slot * (down + kLanes) + 2;
      std::copy_n(&image(std::clamp(row, 0, height - 1), 0), width, line);
      line[-2] = line[-1] = line[0], line[width] = line[width + 1] = line[width - 1];
      return line;
    };
    const float *own = with_ends(left, y, 0), *other = with_ends(right, y, 1);
    const float* const rows[3] = {with_ends(given, y - step, 2), with_ends(given, y, 3), with_ends(given, y + step, 4)};
    for_each_span(width, [&](auto span) {
      const Lanes d = median(rows, span, step), u = clamp(to_lanes(span.first + lane_numbers()) - d, 0, width - 1);
      const Indices x = truncate(u);
      const Lanes part = u - to_lanes(x);
      const Quad four = gather_four(other - 1, x);
      const Lanes before = four[1] - four[0], within = four[2] - four[1], after = four[3] - four[2];
      // Catmull-Rom, since a straight line would draw disparities towards whole pixels.
      const Lanes start = (before + within) / 2, finish = (within + after) / 2;
      const Lanes there =
          gain *
          (four[1] + part * (start + part * (3 * within - 2 * start - finish + part * (start + finish - 2 * within))));
      const Lanes slope =
          (gain * (start + part * (finish - start)) + (span.load(own + 1) - span.load(own - 1)) / 2) / 2;
      span.store(disparities + row, d >= 0 ? d : splat<Lanes>(-9)), span.store(slopes + row, slope);
      span.store(products + row, slope * d + there - span.load(own));
    });
  });
  parallel_steps(height, step, threads, [&](int first) {
    const int y = std::min(first + step, height) - 1;
    for_each_span(width, [&, disparities, slopes, products, down](auto span) {
      const ptrdiff_t centre = ptrdiff_t(y) * down + span.first;
      const Lanes own = load(disparities + centre);
      // Of 1, d, g, e and g·r: e is the error of brightness at this pixel's disparity, r the row.
      Lanes count{}, sum_d{}, sum_g{}, sum_e{}, sum_r{}, gg{}, ge{}, rg{}, rr{}, re{};
      for (int r = -kReach; r <= kReach; ++r) {
        Lanes g1{}, g2{}, e1{};
        const float near = kAlike + 0.2f * std::abs(r);
        DYNVO_UNROLL
        for (int c = -kReach; c <= kReach; ++c) {
          const ptrdiff_t at = centre + r * down + c;
          const Lanes apart = load(disparities + at) - own;
          const Lanes counts = apart * apart < near * near ? splat<Lanes>(1) : Lanes{};
          const Lanes g = counts * load(slopes + at), product = load(products + at);
          count += counts, sum_d += counts * apart, sum_e += counts * product;
          g1 += g, g2 += g * g, e1 += g * product;
        }
        e1 -= g2 * own;
        const float row = r;
        sum_g += g1, sum_r += row * g1, gg += g2, rg += row * g2, rr += row * row * g2, ge += e1, re += row * e1;
      }
      const Lanes share = 1 / count, brightness = span.load(&left(y, 0));
      sum_e -= sum_g * own;
      gg -= sum_g * sum_g * share, rg -= sum_r * sum_g * share, rr -= sum_r * sum_r * share;
      ge -= sum_g * sum_e * share, re -= sum_r * sum_e * share;
      const Indices is_valid = (own >= 0) & (count >= float(least_neighbours)) & (gg * share >= blank * brightness);
      // Where texture is faint, the neighbours' mean holds, with no slant.
      gg += kSteadiness, ge += kSteadiness * sum_d * share, rr += 10 * kSteadiness + 0.1f * gg;
      const Lanes shift = (rr * ge - rg * re) / (gg * rr - rg * rg);
      const Lanes corrected = stretch * (own + clamp(shift, -1, 1)) + span.load(column_offsets.data()) + row_offsets(y);
      span.store(&refined(y, 0), is_valid ? max(corrected, splat<Lanes>(least)) : Lanes{});
    });
  });
  if (step == 2) parallel_steps(height - 1, 2, threads, [&](int y) { interpolate(left, refined, y); });
}

}  // namespace dynvo::subpixel
