// What the pair classifier is told of each part and each track nearby. See objects/association.py.
#pragma once

#include "grouping.h"
#include "tracks.h"

namespace dynvo::pairs {

using namespace tracks;
constexpr int kCues = 57, kMainCues = 12, kSourceCues = 8, kGapCues = 4;

// Means over a part's cells, in the camera's frame.
struct Part {
  float cells = 0, colours[kColours] = {};
  Vector middle{}, velocity{}, drift{}, low{INFINITY, INFINITY, INFINITY}, high = low * -1;
  std::vector<Vector> points;
};

// The shares of a part's cells that the flow brought from a track and that it claims, and those claims' mean log-odds.
struct Bond {
  float carried, granted, claim;
};

template <class F> Vector each(Vector a, Vector b, F f) { return {f(a.x, b.x), f(a.y, b.y), f(a.z, b.z)}; }
inline Vector least(Vector a, Vector b) {
  return each(a, b, [](float x, float y) { return std::min(x, y); });
}
inline Vector most(Vector a, Vector b) {
  return each(a, b, [](float x, float y) { return std::max(x, y); });
}

// The Bhattacharyya coefficient.
inline float likeness(const float* a, const float* b) {
  float total = 0;
  for_each_span(kColours, [&](auto span) { total += sum(sqrt(span.load(a) * span.load(b))); });
  return total;
}

// The share of the line between two points where the view shows something further away.
inline float seen_through(const View& view, Vector from, Vector to) {
  float share = 0;
  for (float step = 0.1f; step < 1; step += 0.2f) {
    const Vector p = from + (to - from) * step;
    const Point<float> at = projected(Point<float>{p.x, p.y, p.z}, view.k);
    const float there = view.cell_inverse_depth()[view.owner_at(at.x, at.y)];
    share += 0.2f * (there < at.z && !view.same_surface(there, at.z));
  }
  return share;
}

// Between the two parts' points that look nearest to each other: the distance across the ray and along it, and the
// pixels on the way that show something behind both. A body's limbs have none, where separate things have many.
inline std::array<float, 3> gap_between(const View& view, const Part& a, const Part& b) {
  const auto nearest = [](const Part& part, Vector to) {
    const auto apart = [&](Vector p) {
      const Vector step = p * (to.z / p.z) - to;
      return step.dot(step) + 0.1f * (p.z - to.z) * (p.z - to.z);
    };
    return *std::min_element(part.points.begin(), part.points.end(),
                             [&](Vector p, Vector q) { return apart(p) < apart(q); });
  };
  const Vector from = nearest(a, nearest(b, a.middle)), to = nearest(b, from);
  const Point<float> first = projected(Point<float>{from.x, from.y, from.z}, view.k),
                     last = projected(Point<float>{to.x, to.y, to.z}, view.k);
  const float pixels = std::hypot(last.x - first.x, last.y - first.y), furthest = std::min(first.z, last.z);
  float open = 0;
  for (float step = 1; step < pixels; step += 2) {
    const int x = clamp(first.x + (last.x - first.x) * step / pixels + 0.5f, 0, view.width - 1);
    const int y = clamp(first.y + (last.y - first.y) * step / pixels + 0.5f, 0, view.height - 1);
    const float there = std::abs(view.inverse_depth(y, x));
    open += 2 * (there < furthest && !view.same_surface(there, furthest));
  }
  return {pixels * from.z / view.k.fx, std::abs(from.z - to.z), open};
}

// Writes a row for each pair, and counts them. Of each cell: its part, the track that it `carried`, and its `claims`.
inline int describe(const View& view, In<flow::kRows, -1> table, rigid::GivenMatrix from_previous, float interval,
                    In<-1, cues::kDrift> drift, In<-1, 2> links, Numbers bins, Numbers of_cell, int count,
                    Numbers carried, In<-1, -1> claims, Table given, Colours colours, Array<int64_t, 2, -1> pairs,
                    Out<-1> shares, Out<-1, kCues> features) {
  const std::vector<Track> tracks = read(given);
  const int rows = tracks.size();
  view.require_cells(0, drift, bins, of_cell, carried, claims), view.require_cells(1, table);
  require_alike(1, given, colours), require_alike(1, shares, features);
  require(claims.shape(1) == size_t(rows) && pairs.shape(1) == shares.size() && shares.size() >= size_t(count) * rows,
          "the arrays do not fit the pairs");
  std::vector<Part> parts(count);
  std::vector<Bond> bonds(count * rows);
  std::vector<float> votes(rows), linked(count * count);
  for (int i = 0; i < view.count; ++i)
    if (of_cell(i) != kNone) parts.at(of_cell(i)).cells += 1;
  const Motion<float> world = rigid::rounded(from_previous.data());
  for (int i = 0; i < view.count; ++i) {
    if (of_cell(i) == kNone) continue;
    Part& part = parts[of_cell(i)];
    const float share = 1 / part.cells;
    const Vector point = Vector::read(&view.points(i, 0));
    const Point<float> origin =
        world(point_at(table(flow::kSeen, i), table(flow::kSeen + 1, i), 1 / table(flow::kSeen + 2, i), view.k));
    part.middle = part.middle + point * share, part.drift = part.drift + Vector::read(&drift(i, 0)) * share;
    part.velocity = part.velocity + (point - Vector{origin.x, origin.y, origin.z}) * (share / interval);
    part.points.push_back(point), part.low = least(part.low, point), part.high = most(part.high, point);
    part.colours[std::clamp<int>(bins(i), 0, kColours - 1)] += share;
    Bond* own = &bonds[of_cell(i) * rows];
    if (carried(i) != kNone) votes.at(carried(i)) += 1, own[carried(i)].carried += share;
    for (int t = 0; t < rows; ++t) own[t].claim += share * claims(i, t), own[t].granted += share * (claims(i, t) > 0);
  }
  for (const grouping::Edge& edge : grouping::edges_of(view, links, [&](int i) { return of_cell(i) != kNone; }))
    for (int side : {0, 1}) linked[of_cell(edge.ends[side]) * count + of_cell(edge.ends[1 - side])] += edge.log_odds;
  std::vector<int> mains(rows);  // the part that has most of each track's cells
  for (int t = 0; t < rows; ++t)
    for (int p = 0; p < count; ++p)
      if (bonds[p * rows + t].carried * parts[p].cells > bonds[mains[t] * rows + t].carried * parts[mains[t]].cells)
        mains[t] = p;

  Cursor add{features.data()};
  const auto skip = [&](int cues) { add.next = std::fill_n(add.next, cues, 0); };
  int written = 0;
  for (int p = 0; p < count; ++p) {
    const Part& part = parts[p];
    const Bond* own = &bonds[p * rows];
    const Sight sight(view, part.middle);
    const Vector extent = part.high - part.low;
    int source = 0;  // the track that most of the part came from
    float of_named = 0, best_claim = -INFINITY;
    for (int t = 0; t < rows; ++t) {
      if (own[t].carried > own[source].carried) source = t;
      of_named += own[t].carried * (tracks[t].id > 0), best_claim = std::max(best_claim, own[t].claim);
    }
    for (int t = 0; t < rows; ++t) {
      const Track& track = tracks[t];
      const Vector at = track.in_box(part.middle), offset = part.middle - track.middle;
      const float speed = length(track.velocity), margin = 4 * sight.pixel;
      const float reach = 1.4f * length(track.half) + track.gone * (1 + 0.5f * speed) + 3 * sight.depth_sigma;
      if (length(at) > reach && own[t].carried == 0) continue;
      pairs(0, written) = p, pairs(1, written) = t, shares(written++) = own[t].carried;

      // Against the track: what it has of the part, where it should be by now, and how it should move and look.
      add(2 * own[t].carried, 2 * own[t].carried * part.cells / (votes[t] + 1), votes[t] / 4);
      add(of_named - own[t].carried * (track.id > 0), own[t].claim, 2 * own[t].granted, best_claim);
      add(part.cells / 4, track.cells / 4, 5 * track.gone, track.frames / 4, track.confidence, track.id > 0);
      add(3 * sight.across(offset), 3 * sight.along(offset), sight.along(offset) / sight.depth_sigma);
      add(at.y / (track.half.y + margin), 30 * sight.pixel);
      add(std::max(std::abs(at.x) / (track.half.x + margin), std::abs(at.z) / (track.half.z + margin)));
      add(2 * track.width(), 4 * track.half.y, 2 * extent.x, 2 * extent.y, 2 * extent.z);
      add(4 * std::abs(extent.y - 2 * track.half.y) / (2 * track.half.y + sight.pixel));
      const Vector slip = part.velocity - track.velocity;
      add(2 * sight.across(slip), sight.across(slip) * interval / sight.pixel, sight.along(slip));
      add(speed, length(part.velocity), 2 * likeness(part.colours, &colours(t, 0)));

      // Against the part that has most of the track's cells, if that is another.
      const bool beside = mains[t] != p && votes[t] > 0;
      if (add(beside); beside) {
        const Part& main = parts[mains[t]];
        const Vector gap = most(most(part.low - main.high, main.low - part.high), {});
        const Vector both = most(part.high, main.high) - least(part.low, main.low);
        add(length({gap.x, gap.y, 0}) / sight.pixel / kCell, gap.z / sight.depth_sigma, 2 * both.x, 2 * both.z);
        add((part.middle.z - main.middle.z) / sight.depth_sigma, std::abs(part.low.y - main.low.y) / margin);
        add(linked[p * count + mains[t]] / 2, length(part.drift - main.drift) / 2, part.cells / main.cells);
        add(2 * seen_through(view, part.middle, main.middle), 2 * likeness(part.colours, main.colours));
        add(bonds[mains[t] * rows + source].claim);
      } else skip(kMainCues);

      // Against the track that most of the part came from, if that is another. Its velocity is filtered.
      const bool has_rival = source != t && own[source].carried > 0.3f;
      if (add(has_rival); has_rival) {
        const Track& rival = tracks[source];
        const Vector apart = rival.velocity - track.velocity;
        add(4 * sight.across(apart), 2 * sight.along(apart), 4 * length(apart) / (speed + 0.2f));
        add(2 * sight.across(apart) * interval / sight.pixel, 4 * sight.along(apart) * interval / sight.depth_sigma);
        add(rival.frames / 4, rival.id > 0, 2 * likeness(&colours(source, 0), &colours(t, 0)));
      } else skip(kSourceCues);

      if (beside) {
        const auto [across, along, open] = gap_between(view, part, parts[mains[t]]);
        add(5 * across, across / sight.pixel / kCell, 2 * along / sight.depth_sigma, open / 2);
      } else skip(kGapCues);
    }
  }
  add.squash_from(features.data());
  return written;
}

}  // namespace dynvo::pairs
