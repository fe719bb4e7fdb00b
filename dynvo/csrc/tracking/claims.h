// What the claim classifier is told of each cell and each track nearby. See objects/claims.py.
#pragma once

#include "tracks.h"

namespace dynvo::claims {

using namespace tracks;
constexpr int kCues = 40, kMostClaims = 4;  // on one cell
constexpr float kLeastLogOdds = -3;         // of a cell that was in no track
constexpr float kLeastCarried = 0.1f;

struct Candidate {
  float distance;  // 1 at the box's face
  int row;
  Vector in_box;  // likewise, along each axis
  float sideways() const { return std::sqrt(in_box.x * in_box.x + in_box.z * in_box.z); }
  bool operator<(const Candidate& other) const { return std::tie(distance, row) < std::tie(other.distance, other.row); }
};

// Writes a row for each claim, cell by cell, and counts them. `before` and `tenure` are of the previous frame's cells.
inline int describe(const View& view, const View& previous, In<flow::kRows, -1> table, float interval, In<-1> log_odds,
                    Flags ground, In<-1, cues::kDrift> drift, Array<const int32_t, -1, cues::kSources> sources,
                    In<-1, cues::kSources> weights, Numbers bins, Numbers before, In<-1> tenure, Table given,
                    Colours colours, Array<int64_t, 2, -1> pairs, Out<-1> tenures, Out<-1, kCues> features,
                    int threads) {
  view.require_cells(0, log_odds, ground, drift, sources, weights, bins), view.require_cells(1, table);
  previous.require_cells(0, before, tenure), require_alike(1, given, colours), require_alike(1, tenures, features);
  require(pairs.shape(1) == features.shape(0) && features.shape(0) >= size_t(view.count) * kMostClaims,
          "there is no room for the claims");
  const std::vector<Track> tracks = read(given);
  for (int i = 0; i < previous.count; ++i) require(before(i) < int(tracks.size()), "a cell's track is unknown");
  // Sums over the previous frame's cells that a cell's surface came from, of those whose track passes a test.
  const auto carried_to = [&](int i) {
    return [&, i](auto is_counted, bool by_tenure = false) {
      float total = 0;
      for (int n = 0; n < cues::kSources; ++n)
        if (const int from = sources(i, n); is_counted(before(from)))
          total += weights(i, n) * (by_tenure ? tenure(from) : 1);
      return total;
    };
  };
  auto* const nearest = scratch<std::array<Candidate, kMostClaims + 1>>(view.count);
  std::vector<int> starts(view.count + 1);  // of each cell's rows
  parallel_for(view.count, threads, [&](int i) {
    const auto carried = carried_to(i);
    const float tracked = carried([](int row) { return row != kNone; });
    if (log_odds(i) < kLeastLogOdds && tracked < kLeastCarried) return;
    const Vector point = Vector::read(&view.points(i, 0));
    const Sight sight(view, point);

    int kept = 0;
    for (int row = 0; row < int(tracks.size()); ++row) {
      const Track& track = tracks[row];
      const float strayed = (track.gone - interval) * (0.5f + 0.25f * length(track.velocity));  // at most, unseen
      const float margin = 4 * sight.pixel + strayed;
      const Vector at = track.in_box(point);
      const bool was_its = tracked > 0 && carried([&](int other) { return other == row; }) > kLeastCarried;
      if (!was_its && length(at) > 1.5f * length(track.half) + 2 * (margin + sight.depth_sigma)) continue;
      const Vector in_box{std::abs(at.x) / (track.half.x + margin), at.y / (track.half.y + margin),
                          std::abs(at.z) / (track.half.z + margin)};
      Candidate* nearby = nearest[i].data();
      nearby[kept] = {std::max({in_box.x, std::abs(in_box.y), in_box.z}) - 100 * was_its, row, in_box};
      for (int n = kept; n > 0 && nearby[n] < nearby[n - 1]; --n) std::swap(nearby[n], nearby[n - 1]);
      kept += kept < kMostClaims;
    }
    starts[i + 1] = kept;
  });
  std::partial_sum(starts.begin(), starts.end(), starts.begin());

  const auto describe_cell = [&](int i, Cursor& add) {
    const auto carried = carried_to(i);
    const Candidate* nearby = nearest[i].data();
    const int kept = starts[i + 1] - starts[i];
    const float tracked = carried([](int row) { return row != kNone; });
    const Vector point = Vector::read(&view.points(i, 0));
    const Sight sight(view, point);
    const Vector seen{table(flow::kSeen, i), table(flow::kSeen + 1, i), table(flow::kSeen + 2, i)};
    const Vector own_drift = Vector::read(&drift(i, 0));
    const float d = view.cell_inverse_depth()[i];
    const int bin = std::clamp<int>(bins(i), 0, kColours - 1);
    for (int n = 0, count = starts[i]; n < kept; ++n, ++count) {
      const int row = nearby[n].row;
      const Track& track = tracks[row];
      const auto is_own = [&](int other) { return other == row; };
      const auto is_rival = [&](int other) { return other != kNone && other != row && tracks[other].id; };
      pairs(0, count) = i, pairs(1, count) = row, tenures(count) = carried(is_own, true);

      // Where its surface came from: by the flow, and by the track's own motion.
      add(2 * carried(is_own), 2 * tenures(count), 2 * carried(is_rival), 2 * carried(is_rival, true));
      add(2 * tracked, 2 * carried([](int) { return true; }));
      const Point<float> then = projected(track.to_previous(view.point(i)), view.k);
      const int landed = previous.owner_at(then.x, then.y);
      add(is_own(before(landed)), is_rival(before(landed)));
      add((previous.cell_inverse_depth()[landed] - then.z) / (view.noise + 0.015f * d));
      add(2 * length({seen.x - then.x, seen.y - then.y, 0}), std::abs(seen.z - then.z) / (view.noise + 0.004f * d));
      const Vector apart = own_drift - track.drift;
      add(length({apart.x, apart.y, 0}) / 2, 3 * own_drift.dot(track.drift) / (track.drift.dot(track.drift) + 4));

      // Its place and colour against the track's, and against those of the others nearby.
      const Vector in_box = nearby[n].in_box, offset = point - track.middle;
      const float along = sight.along(offset);
      add(in_box.x, in_box.y, in_box.z, nearby[n].sideways());
      add(5 * along, along / sight.depth_sigma, 3 * sight.across(offset));
      float rival_sideways = 8, rival_along = 8 * sight.depth_sigma + 1, rival_colour = 0;
      for (int m = 0; m < kept; ++m) {
        if (m != n) rival_colour = std::max(rival_colour, colours(nearby[m].row, bin));
        if (!is_rival(nearby[m].row) || nearby[m].sideways() > rival_sideways) continue;
        rival_sideways = nearby[m].sideways(),
        rival_along = std::abs(sight.along(point - tracks[nearby[m].row].middle));
      }
      add(rival_sideways, (rival_along - std::abs(along)) / sight.depth_sigma, 30 * colours(row, bin),
          30 * rival_colour);

      // The cell by itself, and the track by itself.
      add(log_odds(i), view.measured(i), ground(i), 30 * sight.pixel, 10 * sight.depth_sigma);
      add(3 * table(flow::kConfidence, i), kept);
      add(2 * track.width(), 4 * track.half.y, track.cells / 4, track.frames / 4, 10 * track.gone);
      add(length(track.velocity), track.confidence, track.id > 0, track.is_established);
    }
  };
  parallel_steps(view.count, view.columns, threads, [&](int first) {
    float* const own = features.data() + starts[first] * kCues;
    Cursor add{own};
    for (int i = first; i < first + view.columns; ++i)
      if (starts[i + 1] > starts[i]) describe_cell(i, add);
    add.squash_from(own);
  });
  return starts.back();
}

}  // namespace dynvo::claims
