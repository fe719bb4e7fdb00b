// The Hessian of the alignment's cost, by finite differences in the image. See direct/observability.py.
#pragma once

#include "estimate.h"
#include "samples.h"

namespace dynvo::curvature {

constexpr int kGroups = 16, kGroupRows = 16;  // the rows go to the groups in turn, so many at a time
constexpr int kBorder = 5;                    // pixels in which the local contrast shows the image's own edge

// The 3×3 pixels of an image round some positions, less `value`, and the Hessian of half their square.
struct Residuals {
  Lanes at[9], least = splat<Lanes>(INFINITY), most = splat<Lanes>(-INFINITY);

  DYNVO_INLINE Residuals(const In<-1, -1>& image, Lanes u, Lanes v, Lanes value) {
    const int width = image.shape(1), height = image.shape(0);
    const Places corner = truncate(clamp(v, 1, height - 2) - 0.5f) * width + truncate(clamp(u, 1, width - 2) - 0.5f);
    DYNVO_UNROLL
    for (int r = 0; r < 3; ++r) {
      const int early = r > 0;  // so that the spare fourth pixel is in the image
      const Quad row = gather_four(image.data() + r * width - early, corner);
      for (int c = 0; c < 3; ++c) at[3 * r + c] = row[early + c] - value;
    }
    for (const Lanes error : at) least = min(least, error), most = max(most, error);
  }

  DYNVO_INLINE Lanes cost(int n) const { return 0.5f * at[n] * at[n]; }
  DYNVO_INLINE Lanes uu() const { return cost(3) + cost(5) - 2 * cost(4); }
  DYNVO_INLINE Lanes vv() const { return cost(1) + cost(7) - 2 * cost(4); }
  DYNVO_INLINE Lanes uv() const { return 0.25f * (cost(0) + cost(8) - cost(2) - cost(6)); }
  DYNVO_INLINE Lanes by_u() const { return 0.5f * (at[5] - at[3]); }
  DYNVO_INLINE Lanes by_v() const { return 0.5f * (at[7] - at[1]); }
};

// Adds Jᵀ A J, where A is a Hessian by the first kSize of (u, v, 1/Z).
template <int kSize> DYNVO_INLINE void add(Normal<Lanes>& sums, const Lanes (&j)[3][6], const Lanes (&a)[3][3]) {
  DYNVO_UNROLL
  for (int r = 0; r < 6; ++r) {
    DYNVO_UNROLL
    for (int n = 0; n < kSize; ++n) {
      Lanes row{};
      for (int m = 0; m < kSize; ++m) row += a[n][m] * j[m][r];
      DYNVO_UNROLL
      for (int c = 0; c <= r; ++c) sums.h[sums.at(r, c)] += row * j[n][c];
    }
  }
}

// Of the brightness term or the depth term, from every `stride`-th row: each group's Hessian by a twist, and
// then each group's Gauss-Newton approximation. `noise` is as for `align::Direct`. `trust` may be None.
template <bool kDepth>
void of_groups(samples::Rows rows, int stride, const View& view, rigid::GivenMatrix matrix, In<-1> trust,
               std::array<float, 3> noise, Array<double, 2, kGroups, 6, 6> hessians) {
  require(stride > 0, "the stride must be positive");
  if (trust.is_valid()) view.require_cells(0, trust);
  const Motion<float> motion = rigid::rounded(matrix.data());
  Normal<Lanes> sums[2][kGroups];
  for_each_span(rows.shape(0) / stride, [&](auto span) {
    const samples::Sample sample = samples::read(rows, span.numbers() * stride);
    const Point<Lanes> moved = motion(sample.point);
    const Projection<Lanes> seen(moved, view.k, kMinDepth);
    const Lanes u = clamp(seen.at[0], kBorder, view.width - 1 - kBorder),
                v = clamp(seen.at[1], kBorder, view.height - 1 - kBorder), d = seen.at[2];
    const Indices used = (lane_numbers() < span.count) & (u == seen.at[0]) & (v == seen.at[1]) & (moved.z > 0.05f);
    Lanes w = used ? float(stride) * sample.weight : Lanes{};
    if (trust.is_valid())
      w *= gather(trust.data(), gather(view.owners.data(), truncate(v + 0.5f) * view.width + truncate(u + 0.5f)));

    // No weight depends on the residual in the middle alone: that would favour noise that happens to fit.
    const Residuals r = kDepth ? Residuals(view.inverse_depths[0], u / 2 - 0.25f, v / 2 - 0.25f, d)
                               : Residuals(view.contrasts[0], u, v, sample.brightness[0]);
    constexpr float kStep = kDepth ? 0.5f : 1;  // of that image's pixels, in one of the finest
    const Lanes by_u = kStep * r.by_u(), by_v = kStep * r.by_v();
    if constexpr (kDepth) {
      const Lanes sigma = view.noise + noise[1] * d, slope = abs(by_u) + abs(by_v);
      const Indices one_surface = (r.least > -0.1f * d - sigma) & (r.most < 0.1f * d + sigma) & (r.least > -0.99f * d);
      w = one_surface ? noise[2] * w / (sigma * sigma + slope * slope) : Lanes{};
    } else w /= noise[0] * noise[0];
    const auto add_to = [&](Normal<Lanes>& sum, Lanes uu, Lanes uv, Lanes vv) {
      const Lanes ud = -w * by_u, vd = -w * by_v;
      add<2 + kDepth>(sum, seen.jacobian, {{w * uu, w * uv, ud}, {w * uv, w * vv, vd}, {ud, vd, w}});
    };
    constexpr float kArea = kStep * kStep;
    const int group = span.first / kGroupRows % kGroups;
    add_to(sums[0][group], kArea * r.uu(), kArea * r.uv(), kArea * r.vv());
    add_to(sums[1][group], by_u * by_u, by_u * by_v, by_v * by_v);
  });
  for (int kind = 0; kind < 2; ++kind)
    for (int n = 0; n < kGroups; ++n)
      for (int r = 0; r < 6; ++r)
        for (int c = 0; c <= r; ++c)
          hessians(kind, n, r, c) = hessians(kind, n, c, r) = sum(sums[kind][n].h[Normal<Lanes>::at(r, c)]);
}

}  // namespace dynvo::curvature
