// The pixels that each track covers, and what they say of its motion. See objects/bodies.py and track_cues.py.
#pragma once

#include "align.h"
#include "cues.h"

namespace dynvo::bodies {

constexpr int kStep = 2;       // between the pixels that are sampled
constexpr int kOutliers = 14;  // one in this many of an outline's depths, at each end

// Beside a depth edge, a pixel's contrast shows some of the other surface's motion.
inline Lanes weight_at(const View& view, Indices pixel) {
  const Indices y = view.row_of(pixel), x = pixel - y * view.width;
  const auto near = [](Indices at, int steps, int size) {
    return min(max(at + kStep * steps, Indices{}), Indices{} + (size - kStep));
  };
  const Lanes own = dynvo::gather(view.inverse_depth.data(), pixel);
  Lanes least = own, most = own;
  for (int r = -2; r <= 2; ++r)
    for (int c = -2; c <= 2; ++c) {
      const Indices at = near(y, r, view.height) * view.width + near(x, c, view.width);
      const Lanes there = abs(dynvo::gather(view.inverse_depth.data(), at));
      most = max(most, there);
      if (std::abs(r) < 2 && std::abs(c) < 2) least = min(least, there);
    }
  return !view.same_surface(own, most)    ? splat<Lanes>(0.1f)
         : !view.same_surface(own, least) ? splat<Lanes>(0.3f)
                                          : splat<Lanes>(1);
}

// `of_cell` has each cell's body; `pixels`, each pixel's track; and `of_track`, each track's body. Each body gets
// up to `most` samples, evenly; an outline of points, which are its cells' if no pixel has depth;
// their median; and a box round its pixels' `places`, or NaN.
inline void gather(const View& view, Array<const int32_t, -1> of_cell, Array<const int32_t, -1, -1> tracks,
                   Array<const int32_t, -1> of_track, In<2, -1, -1> places, int most, samples::NewRows rows,
                   NewNumbers bounds, Array<double, -1, -1, 3> outlines, rigid::Rows<3> middles, rigid::Rows<4> boxes,
                   int threads) {
  const int count = outlines.shape(0), points = outlines.shape(1);
  view.require_cells(0, of_cell);
  require_alike(1, outlines, middles, boxes), require_alike(2, tracks, view.grey);
  require(most > 0 && points > 1 && rows.shape(0) == size_t(count) * most && bounds.shape(0) == size_t(count) + 1 &&
              places.size() == 2 * tracks.size(),
          "the arrays do not fit the bodies");
  std::vector<std::vector<int32_t>> centres(count), pixels(count);
  std::vector<char> reached(view.count);  // a pixel belongs to its own cell or a neighbour
  for (int i = 0; i < view.count; ++i)
    if (of_cell(i) != kNone) {
      centres.at(of_cell(i)).push_back(int(view.cells(1, i)) * view.width + int(view.cells(0, i))), reached[i] = true;
      for (int n = 0; n < 8; ++n) reached[view.neighbour(i / view.columns, i % view.columns, n)] = true;
    }
  std::vector<std::array<float, 4>> bounding(count, {INFINITY, INFINITY, -INFINITY, -INFINITY});
  for (int n = 0; n < count; ++n) pixels[n].reserve(centres[n].size() * kCell * kCell / 3);
  for (int y = 0; y < view.height; y += kStep) {
    const int32_t* row = &tracks(y, 0);
    const char* is_reached = &reached[y / kCell * view.columns];
    for (int x = 0; x < view.width;) {
      if (!is_reached[x / kCell]) {
        x = (x / kCell + 1) * kCell;
        continue;
      }
      const int first = x, body = size_t(row[x]) < of_track.size() ? of_track(row[x]) : kNone;
      do x += kStep;
      while (x < view.width && row[x] == row[first] && is_reached[x / kCell]);
      if (unsigned(body) >= unsigned(count)) continue;
      std::vector<int32_t>& own = pixels[body];
      size_t size = own.size();
      own.resize(size + (x - first) / kStep);
      for (int at = y * view.width + first; at < y * view.width + x; at += kStep)
        own[size] = at, size += view.inverse_depth.data()[at] > 0;
      own.resize(size);
      for (int axis : {0, 1})
        for (int column : {first, (first + x) / 2 / kStep * kStep, x - kStep}) {  // a lens bends a row only gently
          float &low = bounding[body][axis], &high = bounding[body][2 + axis];
          low = std::min(low, places(axis, y, column)), high = std::max(high, places(axis, y, column));
        }
    }
  }
  bounds(0) = 0;
  for (int n = 0; n < count; ++n) {
    require(!centres[n].empty(), "a body has no cells");
    for (int side = 0; side < 4; ++side) boxes(n, side) = std::isinf(bounding[n][side]) ? NAN : bounding[n][side];
    bounds(n + 1) = bounds(n) + std::min<int>(pixels[n].size(), most);
  }

  parallel_for(count, threads, [&](int n) {
    const std::vector<int32_t>& all = pixels[n].empty() ? centres[n] : pixels[n];
    const auto pixel_of = [&](int i) { return all[(all.size() - 1) * i / (points - 1)]; };
    std::vector<double> sorted(points);
    const auto quantile = [&](int axis, int rank) {
      for (int i = 0; i < points; ++i) sorted[i] = outlines(n, i, axis);
      std::nth_element(sorted.begin(), sorted.begin() + rank, sorted.end());
      return sorted[rank];
    };
    for (int i = 0; i < points; ++i) {
      outlines(n, i, 2) = 1 / abs(view.inverse_depth.data()[pixel_of(i)]);
    }
    // The nearest and furthest may have the depth of what is beside the body. They keep their rays.
    const float near = quantile(2, points / kOutliers), far = quantile(2, points - 1 - points / kOutliers);
    for (int i = 0; i < points; ++i) {
      const int pixel = pixel_of(i);
      const auto p =
          point_at<float>(pixel % view.width, pixel / view.width, clamp<float>(outlines(n, i, 2), near, far), view.k);
      outlines(n, i, 0) = p.x, outlines(n, i, 1) = p.y, outlines(n, i, 2) = p.z;
    }
    for (int axis = 0; axis < 3; ++axis) middles(n, axis) = quantile(axis, points / 2);

    const int kept = bounds(n + 1) - bounds(n);
    float* own = rows.data() + bounds(n) * samples::kWidth;
    const double stride = double(pixels[n].size()) / std::max(kept, 1);
    for (int i = 0; i < kept; ++i) pixels[n][i] = pixels[n][size_t(i * stride + 1e-6)];
    float* weights = scratch<float>(kept);
    for_each_span(kept, [&](auto span) { span.store(weights, weight_at(view, span.load(pixels[n].data()))); });
    samples::take(view, pixels[n].data(), weights, kept, own, 1);
  });
}

// For each cell, the first track that reaches it, counted from 1, or 0. One that was `shown` has a motion into
// the previous view, and takes what lands on its cells there. Another has a map onto a cube from -1 to 1.
inline void follow(const View& view, const View& previous, Numbers before, Flags shown, rigid::GivenMatrices maps,
                   NewNumbers numbers) {
  view.require_cells(0, numbers), previous.require_cells(0, before);
  require_alike(1, shown, maps);
  std::vector<std::array<float, 4>> boxes(shown.size(), {INFINITY, INFINITY, -INFINITY, -INFINITY});
  for (int i = 0; i < previous.count; ++i)
    for (int axis = 0; axis < 2 && before(i) != kNone; ++axis) {
      auto& box = boxes.at(before(i));
      box[axis] = std::min(box[axis], previous.cells(axis, i) - 2 * kCell);
      box[2 + axis] = std::max(box[2 + axis], previous.cells(axis, i) + 2 * kCell);
    }
  std::fill_n(numbers.data(), view.count, 0);
  for_each_span(view.count, [&](auto span) {
    const Indices i = 3 * span.numbers();
    const float* points = view.points.data();
    const Point<Lanes> point{dynvo::gather(points, i), dynvo::gather(points + 1, i), dynvo::gather(points + 2, i)};
    for (int n = shown.size() - 1; n >= 0; --n) {
      const Point<Lanes> p = rigid::rounded(&maps(n, 0, 0))(point), at = projected(p, previous.k);
      const Lanes u = clamp(at.x, 0, previous.width - 1), v = clamp(at.y, 0, previous.height - 1);
      const Indices near = shown(n) ? (u > boxes[n][0]) & (v > boxes[n][1]) & (u < boxes[n][2]) & (v < boxes[n][3])
                                    : max(max(abs(p.x), abs(p.y)), abs(p.z)) < 1;
      for (int l = 0, count = sum(to_lanes(near)) ? span.count : 0; l < count; ++l) {
        const int cell = near[l] && shown(n) ? previous.owner_at(u[l], v[l]) : 0;
        if (near[l] &&
            (!shown(n) || (before(cell) == n && view.same_surface(previous.cell_inverse_depth()[cell], at.z[l]))))
          numbers(span.first + l) = n + 1;
      }
    }
  });
}

constexpr float kHidden = 12;  // deviations of depth: a sample so far behind something says nothing
enum Sign { kLately, kSince, kVacant, kChanged, kSigns };

// Takes the errors of four alignments: by each body's motion and the world's, into the previous frame and an
// older one. See objects/track_cues.py.
inline void read_signs(samples::Rows rows, Numbers bounds, std::array<In<3, -1>, 4> errors, bool depth_lately,
                       Array<double, kSigns, -1> signs) {
  const int count = align::count_groups(bounds, rows.shape(0));
  require(signs.shape(1) == size_t(count), "the signs do not fit the bodies");
  for (const auto& some : errors) require(some.shape(1) == rows.shape(0), "the errors do not fit the samples");
  for (int n = 0; n < count; ++n) {
    Lanes sums[kSigns] = {}, totals[kSigns] = {};
    for_each_span(bounds(n + 1) - bounds(n), [&](auto span) {
      const auto error = [&](int which, int row) { return span.load(&errors[which](row, bounds(n))); };
      const Lanes given = dynvo::gather(&rows(bounds(n), samples::kWeight), span.numbers() * samples::kWidth);
      const Lanes weight = lane_numbers() < span.count ? given : Lanes{};
      const auto add = [&](Sign sign, Indices counted, Lanes value) {
        sums[sign] += counted ? weight * value : Lanes{}, totals[sign] += counted ? weight : Lanes{};
      };
      const auto compare = [&](Sign sign, int own, int world, bool with_depth) {
        const auto cost = [&](int which) {
          const Lanes hidden = with_depth ? error(which, 1) : Lanes{};
          return 1 + min(error(which, 0) * error(which, 0) + hidden * hidden, splat<Lanes>(25));
        };
        add(sign, (error(world, 1) < INFINITY) & (error(own, 1) < kHidden), natural_log(cost(world) / cost(own)));
      };
      compare(kLately, 0, 1, depth_lately), compare(kSince, 2, 3, true);
      const Lanes went = error(2, 1), stayed = error(3, 1);
      add(kVacant, stayed < INFINITY, -to_lanes(stayed < -6));
      add(kChanged, stayed < INFINITY,
          -to_lanes((stayed < -align::kSight) | ((stayed > align::kSight) & (went < kHidden))));
    });
    constexpr float kDoubt[kSigns] = {30, 30, 10, 1e-3f};  // weight that counts for neither side
    for (int sign = 0; sign < kSigns; ++sign) signs(sign, n) = sum(sums[sign]) / (sum(totals[sign]) + kDoubt[sign]);
  }
}

// For each body: the share of its border where it stands in front of what is beside it, and the mean length of
// the difference in `drift` across that border.
inline void describe_borders(const View& view, Array<const int32_t, -1> bodies, Flags ground,
                             In<-1, cues::kDrift> drift, Array<double, -1, 2> out) {
  view.require_cells(0, bodies, ground, drift);
  struct Sums {
    float pairs, difference, border, in_front;
  };
  std::vector<Sums> all(out.shape(0));
  for (int i = 0; i < view.count; ++i)
    for (int n = 0; n < 8 && bodies(i) != kNone; ++n) {
      const int j = view.neighbour(i / view.columns, i % view.columns, n);
      if (bodies(j) != kNone || !view.measured(j)) continue;
      Sums& sums = all.at(bodies(i));
      const Vector apart = Vector::read(&drift(i, 0)) + Vector::read(&drift(j, 0)) * -1;
      sums.pairs += 1, sums.difference += sqrt(apart.dot(apart));
      const float beside = view.cell_inverse_depth()[j], step = view.cell_inverse_depth()[i] - beside;
      const float least = 0.4f * depth_edge(view.noise, beside);
      if (!ground(j)) sums.border += step > -least, sums.in_front += step > least;
    }
  for (size_t n = 0; n < all.size(); ++n)
    out(n, 0) = (all[n].in_front + 0.3) / (all[n].border + 2), out(n, 1) = all[n].difference / (all[n].pairs + 1);
}

}  // namespace dynvo::bodies
