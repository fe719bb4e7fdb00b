// The network's answer for a frame's cells, and the rigid motions in it. See clusters.py.
#pragma once

#include "estimate.h"
#include "view.h"

namespace dynvo::flow {

// The rows of a table with a column for each cell. Places are (u, v, 1/Z) in the previous frame.
enum Row {
  kPoint = 0,
  kSeen = 3,          // the place by the cell's motion
  kMatch = 6,         // by the network's own match, which no neighbour's motion has smoothed
  kInverseSigma = 9,  // the reciprocal of the places' deviations
  kConfidence = 12,
  kRows
};
constexpr float kSharpness = 3;  // a fit drops outliers this much sooner than a cluster does

struct Table {
  const float* data;
  int count;
  Intrinsics k;

  Table(const View& view, const In<kRows, -1>& table) : data(table.data()), count(view.count), k(view.k) {
    view.require_cells(1, table);
  }
  Table(std::array<float, 4> k, const In<kRows, -1>& table)
      : data(table.data()), count(table.shape(1)), k{k[0], k[1], k[2], k[3]} {}

  const float* row(int r) const { return data + r * count; }
  template <class Span> Point<Lanes> triple(int r, Span span) const {
    return {span.load(row(r)), span.load(row(r + 1)), span.load(row(r + 2))};
  }

  // Where the cells' own motions send them, less where this one does, in deviations.
  template <class M, class Span> DYNVO_INLINE Point<Lanes> residual(const M& motion, Span span) const {
    const auto there = projected(motion(triple(kPoint, span)), k), seen = triple(kSeen, span),
               inverse_sigma = triple(kInverseSigma, span);
    return {(seen.x - there.x) * inverse_sigma.x, (seen.y - there.y) * inverse_sigma.y,
            (seen.z - there.z) * inverse_sigma.z};
  }

  // From 1 where a cell moves just so, through a half at two deviations, to 0.
  void explain(const double* matrix, float* shares) const {
    const Motion<float> motion = rigid::rounded(matrix);
    for_each_span(count, [&](auto span) {
      const Lanes miss = square_length(residual(motion, span)) / 4;
      span.store(shares, 1 / (1 + miss * miss));
    });
  }

  // `weights(span)` gives the cells' weights, apart from their confidence.
  template <class Weights> void fit(Estimate estimate, Weights weights) const {
    for (int n = 0; n < 4; ++n) {
      Normal<Lanes> normal;
      const Motion<float> now = estimate.rounded();
      for_each_span(count, [&](auto span) {
        const Lanes weight = weights(span) * span.load(row(kConfidence));
        if (sum(weight) == 0) return;
        const Projection<Lanes> seen(now(triple(kPoint, span)), k, kMinDepth);
        Lanes error[3], inverse_sigma[3], miss{};
        for (int r = 0; r < 3; ++r) {
          error[r] = span.load(row(kMatch + r)) - seen.at[r],
          inverse_sigma[r] = kSharpness * span.load(row(kInverseSigma + r));
          inverse_sigma[r] *= inverse_sigma[r], miss += inverse_sigma[r] * error[r] * error[r];
        }
        DYNVO_UNROLL
        for (int r = 0; r < 3; ++r)
          normal.add(seen.jacobian[r], weight / (1 + miss) * inverse_sigma[r], error[r], columns_of(r));
      });
      estimate.step(normal);
    }
  }
};

// From the network's units to metres and pixels. A flow's deviation is noise[0] pixels and noise[1] of its length.
// `origins` gets the previous frame's cell where each was, and `traced` whether that shows the same surface.
inline void read(const View& view, const View& previous, In<-1, 7> scaled, In<-1, 3> target, In<-1, 3> confidence,
                 float scale, std::array<float, 2> noise, Out<-1, 7> field, Out<kRows, -1> table, NewNumbers origins,
                 NewFlags traced, int threads) {
  view.require_cells(0, scaled, target, confidence, field, origins, traced), view.require_cells(1, table);
  parallel_for(view.count, threads, [&](int i) {
    for (int c = 0; c < 7; ++c) field(i, c) = scaled(i, c) * (c < 3 ? 1 / scale : 1);
    const Point<float> point = view.point(i), seen = projected(Motion<float>::from_pose(&field(i, 0))(point), view.k);
    const float across = seen.x - view.cells(0, i), down = seen.y - view.cells(1, i);
    const float inverse_sigma =
        1 / std::sqrt(noise[0] * noise[0] + noise[1] * noise[1] * (across * across + down * down));
    const float column[kRows] = {point.x,
                                 point.y,
                                 point.z,
                                 seen.x,
                                 seen.y,
                                 seen.z,
                                 target(i, 0) * kCell + kCentre,
                                 target(i, 1) * kCell + kCentre,
                                 target(i, 2) * scale,
                                 inverse_sigma,
                                 inverse_sigma,
                                 1 / (view.noise + 0.004f * view.cell_inverse_depth()[i]),
                                 (confidence(i, 0) + confidence(i, 1)) * (view.measured(i) ? 0.5f : 0.05f)};
    DYNVO_UNROLL
    for (int r = 0; r < kRows; ++r) table(r, i) = column[r];
    origins(i) = previous.owner_at(seen.x, seen.y);
    traced(i) = view.same_surface(previous.cell_inverse_depth()[origins(i)], seen.z);
  });
}

// Refines motion n on the cells of group n, or one motion on cells with these weights.
inline void fit_groups(const View& view, In<kRows, -1> table, Array<const int32_t, -1> groups, GivenInformations priors,
                       rigid::Matrices motions) {
  view.require_cells(0, groups);
  for (int n = 0, count = motions.shape(0); n < count; ++n)
    Table(view, table).fit({&motions(n, 0, 0), prior_of(priors, n, count)}, [&](auto span) {
      return span.load(groups.data()) == n ? splat<Lanes>(1) : Lanes{};
    });
}

constexpr double kNoPrior[36] = {};

inline void fit_weighted(const View& view, In<kRows, -1> table, In<-1> weights, Array<double, 4, 4> motion) {
  view.require_cells(0, weights);
  Table(view, table).fit({motion.data(), kNoPrior}, [&](auto span) { return span.load(weights.data()); });
}

// Each motion's `Table::explain`.
inline void explain(std::array<float, 4> intrinsics, In<kRows, -1> table, rigid::GivenMatrices motions,
                    Out<-1, -1> members) {
  require(members.shape(0) == motions.shape(0) && members.shape(1) == table.shape(1), "the arrays' shapes differ");
  for (size_t n = 0; n < motions.shape(0); ++n) Table(intrinsics, table).explain(&motions(n, 0, 0), &members(n, 0));
}

// See `rigid_clusters`. Returns how many rows of `motions` and `members` it has filled.
inline int cluster(std::array<float, 4> intrinsics, In<kRows, -1> given, In<-1, 7> field, rigid::GivenMatrix expected,
                   int proposals, float least_support, rigid::Matrices motions, Out<-1, -1> members, int threads) {
  const Table table(intrinsics, given);
  const int count = table.count, most = int(motions.shape(0)) - 1;
  require_alike(1, motions, members);
  require(proposals > 0 && most > 0, "there is no room for a cluster");
  require(count > 0 && field.shape(0) == size_t(count) && members.shape(1) == size_t(count),
          "the arrays' shapes differ");
  const float* confidence = table.row(kConfidence);
  std::vector<float> share(count), free(count, 1.f);
  std::partial_sum(confidence, confidence + count, share.begin());

  std::vector<std::array<double, 16>> tried(proposals + 1);
  float* votes = scratch<float>(tried.size() * count);
  std::copy_n(expected.data(), 16, tried[0].data());
  parallel_for(proposals + 1, threads, [&](int n) {
    const auto cell = std::lower_bound(share.begin(), share.end() - 1, (n - 0.5f) / proposals * share.back());
    if (n) rigid::write_matrix(&field(cell - share.begin(), 0), tried[n].data());
    table.explain(tried[n].data(), votes + n * count);
  });

  int found = 0;
  for (std::vector<bool> spent(tried.size()); found < most; ++found) {
    const auto claimed = [&](int n, auto span) { return span.load(votes + n * count) * span.load(free.data()); };
    int best = 0;
    float support = -1;
    for (int n = 0; n <= proposals; ++n) {
      Lanes total{};
      for_each_span(spent[n] ? 0 : count, [&](auto span) { total += claimed(n, span) * span.load(confidence); });
      if (sum(total) > support) best = n, support = sum(total);
    }
    if (found && support < least_support * share.back()) break;
    std::copy_n(tried[best].data(), 16, &motions(found, 0, 0));
    table.fit({&motions(found, 0, 0), kNoPrior}, [&](auto span) { return claimed(best, span); });
    table.explain(&motions(found, 0, 0), &members(found, 0));
    for (int i = 0; i < count; ++i) free[i] *= 1 - members(found, i);
    spent[best] = true;
  }
  std::copy_n(expected.data(), 16, &motions(found, 0, 0));
  std::copy_n(votes, count, &members(found, 0));
  return found + 1;
}

}  // namespace dynvo::flow
