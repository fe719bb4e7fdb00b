// Direct alignment of samples against a frame, by IRLS with the Geman-McClure loss. See direct/alignment.py.
#pragma once

#include "estimate.h"
#include "samples.h"

namespace dynvo::align {

using samples::kBrightness, samples::kWeight, samples::kVariance, samples::kWidth;
using Pass = std::array<int, 3>;  // level, stride over the rows, most iterations

// Errors are in sigmas. The depth gap is how much nearer the frame's surface is than the sample; infinite out of view.
constexpr float kSight = 4, kInlierSigmas = 2.5f;
template <class F> auto in_sight(F depth_gap) { return abs(depth_gap) < kSight; }
template <class F> auto agrees(F brightness, F depth_gap) {
  return in_sight(depth_gap) & (abs(brightness) < kInlierSigmas);
}

// What is counted of each group's rows at the end. See `InlierStatistics`.
enum Count { kInView, kAgreeing, kTexturedInSight, kTexturedAgreeing, kSupport, kShown, kCounts };

inline int count_groups(const Numbers& bounds, size_t rows) {  // group n has rows bounds[n] up to bounds[n + 1]
  const int groups = int(bounds.shape(0)) - 1;
  require(groups >= 0 && bounds(0) == 0 && size_t(bounds(groups)) == rows &&
              std::is_sorted(bounds.data(), &bounds(groups) + 1),
          "the bounds do not fit the rows");
  return groups;
}

// An image of the target's pyramid at some positions, with its slopes per pixel of the finest level.
struct Plane {
  Corners corners;
  Lanes x, y;

  DYNVO_INLINE Lanes value() const {
    return bilinear(corners.top_left, corners.top_right, corners.low_left, corners.low_right, x, y);
  }
  DYNVO_INLINE Lanes mixed() const {
    return corners.top_left - corners.top_right - corners.low_left + corners.low_right;
  }
  DYNVO_INLINE Lanes by_u(float scale) const { return scale * (corners.top_right - corners.top_left + y * mixed()); }
  DYNVO_INLINE Lanes by_v(float scale) const { return scale * (corners.low_left - corners.top_left + x * mixed()); }
};

using Sums = Normal<Lanes>;

inline void operator+=(Sums& sums, const Sums& more) {
  for (int n = 0; n < 21; ++n) sums.h[n] += more.h[n];
  for (int n = 0; n < 6; ++n) sums.b[n] += more.b[n];
}

// Rows in lanes, for one pass. An iteration takes a run of batches through one stage at a time,
// so that their loads from memory overlap.
struct Batch {
  Point<Lanes> point, depth_jacobian;
  Lanes weight, variance, brightness, residual, depth_gap, by_depth;
  Indices pixel;
};
constexpr int kPiece = 256 / kLanes, kRun = 4;  // batches; sums go by pieces, so that threads do not change them

struct Direct {
  const View& view;
  samples::Rows rows;
  In<3, -1> depth_jacobians;  // see samples::place; may be None
  In<-1> trust;               // weighs the frame's cells; may be None
  // The sigma of brightness; the relative sigma of inverse depth, on top of the view's; the depth term's weight;
  // how many sigmas of the rows' own inverse depths are allowed for.
  std::array<float, 4> noise;
  Out<3, -1> errors;
  Array<int32_t, -1> cells;  // where each row lands

  void gather_rows(const Motion<float>& now, int first, int end, const Pass& pass, Batch& batch) const {
    const Indices row = first + lane_numbers() * pass[1], i = min(row, Indices{} + (end - 1));
    const auto [point, weight, variance, brightness] = samples::read(rows, i);
    batch.point = point, batch.brightness = brightness[pass[0]], batch.weight = row < end ? weight : Lanes{};
    batch.variance = Lanes{}, batch.depth_jacobian = Point<Lanes>{};
    if (depth_jacobians.is_valid() && noise[3] > 0) {
      const bool dense = pass[1] == 1 && first + kLanes <= end;
      const auto read = [&](int c) {
        return dense ? load(&depth_jacobians(c, first)) : gather(&depth_jacobians(c, 0), i);
      };
      batch.depth_jacobian = {read(0), read(1), read(2)}, batch.variance = noise[3] * noise[3] * variance;
    }
    if (!trust.is_valid()) return;
    const Point<Lanes> at = projected(now(batch.point), view.k);
    batch.weight *=
        Sampler((at.x + 0.5f) / kCell - 0.5f, (at.y + 0.5f) / kCell - 0.5f, view.rows, view.columns)(trust.data());
  }

  Sums sum_batches(const Motion<float> now, Batch* batches, int count, int level) const {
    const Level image(view.contrasts[level], view.width), inverse_depth(view.inverse_depths[level], view.width);
    const Intrinsics k = view.k;
    const float level_scale = 1 << level, fine = 1 / level_scale, coarse = fine / 2;
    Sums sums;
    for (; count > 0; count -= kRun, batches += kRun) {
      const int run = std::min(kRun, count);
      Ray<Lanes> rays[kRun];
      Plane intensity[kRun], depth[kRun];
      Lanes inside[kRun];
      Indices places[kRun][2];
      for (int n = 0; n < run; ++n) {
        const Point<Lanes> moved = now(batches[n].point);
        rays[n] = {moved, kMinDepth};
        const Lanes u = k.fx * rays[n].x + k.cx, v = k.fy * rays[n].y + k.cy;
        const Sampler a = image.at(u, v), b = inverse_depth.at(u, v);
        intensity[n].x = a.x, intensity[n].y = a.y, depth[n].x = b.x, depth[n].y = b.y, places[n][0] = a.index,
        places[n][1] = b.index;
        inside[n] = moved.z > 0.05f ? a.inside : Lanes{};
        batches[n].pixel = a.index + truncate(a.x + 0.5f) + truncate(a.y + 0.5f) * a.width;
      }
      for (int n = 0; n < run; ++n) {
        intensity[n].corners = corners_at(image.data, image.width, places[n][0]);
        depth[n].corners = corners_at(inverse_depth.data, inverse_depth.width, places[n][1]);
      }
      for (int n = 0; n < run; ++n) {
        Batch& batch = batches[n];
        // A point is out of sight if the depths round it are all nearer, or all further.
        const Lanes d = rays[n].d, least = depth[n].corners.minimum(), most = depth[n].corners.maximum();
        const Lanes sigma = level_scale * (view.noise + noise[1] * d);
        const Lanes gap = least > 0 ? (max(least - d, Lanes{}) + min(most - d, Lanes{})) / sigma : Lanes{};
        const Lanes weight = batch.weight * inside[n], visible = weight / (1 + gap * gap * gap * gap / 256);

        Lanes jacobian[6];
        const auto add = [&](Lanes error, Lanes variance, Lanes share) __attribute__((always_inline)) {
          const Lanes robust = 1 / (variance + error * error * (1.f / 6)),
                      irls_weight = share * variance * robust * robust;  // Geman-McClure
          sums.add(jacobian, irls_weight, error, kAllColumns);
        };
        batch.residual = batch.brightness - intensity[n].value(),
        batch.depth_gap = inside[n] > 0 ? gap : splat<Lanes>(INFINITY);
        rays[n].chain(intensity[n].by_u(k.fx * fine), intensity[n].by_v(k.fy * fine), Lanes{}, jacobian);
        const Point<Lanes>& shift = batch.depth_jacobian;
        const Lanes by_depth = jacobian[0] * shift.x + jacobian[1] * shift.y + jacobian[2] * shift.z;
        batch.by_depth = by_depth;
        add(batch.residual, noise[0] * noise[0] + by_depth * by_depth * batch.variance, visible);
        const Lanes by_u = depth[n].by_u(coarse), by_v = depth[n].by_v(coarse),
                    slope = level_scale * (abs(by_u) + abs(by_v));
        const Lanes smooth =
            least > 0 ? (most - least < depth_edge(sigma / 2, least) ? noise[2] * weight : Lanes{}) : Lanes{};
        rays[n].chain(k.fx * by_u, k.fy * by_v, splat<Lanes>(-1), jacobian);
        add(d - depth[n].value(), sigma * sigma + slope * slope, smooth);
      }
    }
    return sums;
  }

  // After a pass over every row at the finest level.
  void report(const Batch* batches, int first, int end, Lanes* counts) const {
    for_each_span(end - first, [&](auto span) {
      const Batch& batch = batches[span.first / kLanes];
      const Lanes brightness = batch.residual / noise[0], depth_gap = batch.depth_gap;
      const Indices cell = gather(view.owners.data(), batch.pixel), real = lane_numbers() < span.count;
      span.store(&errors(0, first), brightness), span.store(&errors(1, first), depth_gap),
          span.store(&cells(first), cell);
      span.store(&errors(2, first), batch.by_depth / noise[0]);
      // A blank patch agrees with anything, and what a mover hides says nothing.
      const Lanes texture = min(abs(batch.brightness) / (kInlierSigmas * noise[0]), splat<Lanes>(1));
      Lanes weight = gather(&rows(first, kWeight), span.numbers() * kWidth) * texture * texture;
      if (trust.is_valid()) weight *= gather(trust.data(), cell);
      const Indices shown = real & (depth_gap < INFINITY), agreeing = real & agrees(brightness, depth_gap);
      const Indices textured = real & (abs(batch.brightness) > 0.5f);
      counts[kInView] -= to_lanes(shown), counts[kAgreeing] -= to_lanes(agreeing);
      counts[kTexturedInSight] -= to_lanes(textured & in_sight(depth_gap)),
          counts[kTexturedAgreeing] -= to_lanes(textured & agreeing);
      counts[kSupport] += agreeing ? weight : Lanes{};
      counts[kShown] += shown ? (depth_gap > kSight ? 0.2f * weight : weight) : Lanes{};
    });
  }

  // Returns the last sums. `converged` is the squared Mahalanobis length of a step at which a pass ends.
  Sums refine(Estimate estimate, int begin, int end, const std::vector<Pass>& passes, float converged, float most_gain,
              double* counts, int threads) const {
    struct Piece {
      Sums sums;
      Lanes counts[kCounts];
    };
    Batch* batches = scratch<Batch>(whole_lanes(end - begin) / kLanes);
    const int most = std::max((end - begin + kPiece * kLanes - 1) / (kPiece * kLanes), 1);
    Piece* parts = scratch<Piece>(most);
    Sums total;
    for (const Pass& pass : passes) {
      const int batch_rows = kLanes * pass[1], count = (end - begin + batch_rows - 1) / batch_rows,
                pieces = (count + kPiece - 1) / kPiece;
      estimate.forget_steps();
      for (int n = 0; n < std::max(pass[2], 1); ++n) {
        const Motion<float> now = estimate.rounded();
        parallel_for(pieces, threads, [&](int piece) {
          const int first = piece * kPiece, last = std::min(first + kPiece, count);
          for (int b = first; b < last && !n; ++b) gather_rows(now, begin + b * batch_rows, end, pass, batches[b]);
          parts[piece].sums = sum_batches(now, batches + first, last - first, pass[0]);
        });
        total = {};
        for (int piece = 0; piece < pieces; ++piece) total += parts[piece].sums;
        if (!pass[2] || estimate.step(total, most_gain) < converged) break;
      }
    }
    parallel_for(most, threads, [&](int piece) {
      const int first = begin + piece * kPiece * kLanes;
      std::fill_n(parts[piece].counts, kCounts, Lanes{});
      report(batches + piece * kPiece, first, std::min(first + kPiece * kLanes, end), parts[piece].counts);
    });
    for (int c = 0; c < kCounts; ++c) {
      counts[c] = 0;
      for (int piece = 0; piece < most; ++piece) counts[c] += sum(parts[piece].counts[c]);
    }
    return total;
  }
};

inline void to_frame(samples::Rows rows, In<3, -1> depth_jacobians, Numbers bounds, const View& view, In<-1> trust,
                     std::array<float, 4> noise, std::vector<Pass> passes, float most_gain, float converged,
                     GivenInformations priors, rigid::Matrices motions, Informations informations,
                     rigid::Rows<kCounts> counts, Out<3, -1> errors, Array<int32_t, -1> cells, int threads) {
  const int groups = count_groups(bounds, rows.shape(0));
  require_alike(1, motions, informations, counts);
  require(motions.shape(0) == size_t(groups) && errors.shape(1) == rows.shape(0) && cells.shape(0) == rows.shape(0),
          "the reports do not fit the rows");
  require(!passes.empty() && passes.back()[0] == 0 && passes.back()[1] == 1, "the last pass must take all, at level 0");
  for (const auto& [level, stride, most] : passes)
    require(unsigned(level) < kLevels && stride > 0, "there is no such pass");
  require(!depth_jacobians.is_valid() || depth_jacobians.shape(1) == rows.shape(0),
          "the depth_jacobians do not fit the rows");
  if (trust.is_valid()) view.require_cells(0, trust);
  if (groups) prior_of(priors, 0, groups);  // nothing may throw on another thread
  const Direct direct{view, rows, depth_jacobians, trust, noise, errors, cells};
  const auto refine = [&](int n, int inner_threads) {
    const Estimate estimate(&motions(n, 0, 0), prior_of(priors, n, groups));
    const Sums sums =
        direct.refine(estimate, bounds(n), bounds(n + 1), passes, converged, most_gain, &counts(n, 0), inner_threads);
    for (int r = 0; r < 6; ++r)
      for (int c = 0; c <= r; ++c) informations(n, r, c) = informations(n, c, r) = sum(sums.h[sums.at(r, c)]);
  };
  if (groups == 1) return refine(0, threads);
  parallel_for(groups, threads, [&](int n) { refine(n, 1); });
}

// Keyframes' samples, as they were aligned, take on the belief in the cells that they land on; those that
// were seen through lose weight. `known` gets whether any sample agrees with each cell. Returns each set's weight.
// Each one's depth takes a Kalman step on its error of brightness, which counts by `rate`.
inline std::vector<float> revise(std::vector<samples::NewRows> sets, In<3, -1> errors, Array<const int32_t, -1> cells,
                                 In<-1> belief, float rate, NewFlags known) {
  require_alike(1, belief, known);
  require(errors.shape(1) == cells.shape(0), "the errors do not fit the cells");
  std::fill_n(known.data(), known.size(), false);
  size_t i = 0;
  std::vector<float> weights;
  for (const samples::NewRows& set : sets) {
    require(i + set.shape(0) <= cells.shape(0), "the errors do not fit the samples");
    float total = 0;
    for (float *row = set.data(), *end = row + set.size(); row < end; row += kWidth, ++i) {
      const float depth_gap = errors(1, i), visible = in_sight(depth_gap), vanished = depth_gap < -kSight;
      const size_t cell = std::min(size_t(cells(i)), known.size() - 1);
      total += row[kWeight] += (0.3f * vanished + 0.1f * visible) * (visible * belief(cell) - row[kWeight]);
      if (rate && visible) {
        const float error = errors(0, i), slope = errors(2, i), robust = 1 / (1 + error * error / 6),
                    weight = rate * robust * robust;
        row[kVariance] /= 1 + row[kVariance] * weight * slope * slope;
        const float nearer = clamp(1 + row[2] * row[kVariance] * weight * slope * error, 0.8f, 1.25f);
        for (int c = 0; c < 3; ++c) row[c] /= nearer;
      }
      known(cell) |= agrees(errors(0, i), depth_gap);
    }
    weights.push_back(total);
  }
  return weights;
}

}  // namespace dynvo::align
