// How a frame's cells hang together. See segmentation/surfaces.py.
#pragma once

#include "evidence.h"

namespace dynvo::surfaces {

constexpr int kGroundTrials = 12;
constexpr float kLeastGround = 0.03f;  // of the view

// A plane is linear in inverse depth: 1/Z = normal · (x, y, 1) / distance. Returns normal / distance, or zeros.
inline std::array<double, 3> find_ground(const View& view, In<-1> belief, NewFlags ground) {
  view.require_cells(0, belief, ground);
  const float* inverse_depth = view.cell_inverse_depth();
  const auto ray = [&](int i) { return Vector::read(&view.points(i, 0)) * inverse_depth[i]; };
  const auto tolerance = [&](int i) { return view.noise + 0.04f * inverse_depth[i]; };
  std::vector<int> seeds;
  std::vector<Vector> planes;
  std::vector<char> level(view.count);
  for (int row = 0, i = 0; row < view.rows; ++row)
    for (int column = 0; column < view.columns; ++column, ++i) {
      const int left = i - (column > 0), right = i + (column + 1 < view.columns);
      const int above = i - (row > 0) * view.columns, below = i + (row + 1 < view.rows) * view.columns;
      const float by_x = (inverse_depth[right] - inverse_depth[left]) / (ray(right).x - ray(left).x);
      const float by_y = (inverse_depth[below] - inverse_depth[above]) / (ray(below).y - ray(above).y);
      const Vector plane{by_x, by_y, inverse_depth[i] - by_x * ray(i).x - by_y * ray(i).y};
      level[i] = view.measured(i) & (by_y > 0.2f) & (by_y * by_y > 0.36f * plane.dot(plane));
      // A wall's top edge has such a slope too, but it is a step.
      const float bend = std::abs(inverse_depth[above] + inverse_depth[below] - 2 * inverse_depth[i]);
      if (level[i] && belief(i) > 0.2f && bend < 2 * view.noise + 0.7f * (inverse_depth[below] - inverse_depth[above]))
        seeds.push_back(i), planes.push_back(plane);
    }
  std::fill_n(ground.data(), view.count, false);
  if (seeds.size() < kLeastGround * view.count) return {};

  const auto lies_on = [&](Vector plane, int i, float slack = 1) {
    return std::abs(inverse_depth[i] - ray(i).dot(plane)) < slack * tolerance(i);
  };
  const auto support = [&](Vector plane) {
    return std::count_if(seeds.begin(), seeds.end(), [&](int i) { return lies_on(plane, i); });
  };
  Vector plane{};
  ptrdiff_t most = -1;
  for (size_t n = 0; n < seeds.size(); n += (seeds.size() + kGroundTrials - 1) / kGroundTrials)
    if (const ptrdiff_t on = support(planes[n]); on > most) most = on, plane = planes[n];
  for (int n = 0; n < 2; ++n) {
    Normal<double> normal;  // with three of its six unknowns
    for (int i : seeds)
      if (const double row[6] = {ray(i).x, ray(i).y, 1}; lies_on(plane, i)) normal.add(row, 1, inverse_depth[i], 0b111);
    for (int r = 0; r < 6; ++r) normal.h[normal.at(r, r)] += 1e-4;
    double x[6];
    normal.solve(x);
    plane = {float(x[0]), float(x[1]), float(x[2])};
  }
  if (support(plane) < kLeastGround * view.count) return {};
  for (int i = 0; i < view.count; ++i) ground(i) = lies_on(plane, i, 1 + level[i]);
  return {plane.x, plane.y, plane.z};
}

// The least of each cell's value and its eight neighbours'.
inline void erode(const View& view, In<-1> values, Out<-1> out) {
  view.require_cells(0, values, out);
  const int columns = view.columns;
  float* line = scratch<float>(columns + 2) + 1;
  for (int row = 0; row < view.rows; ++row) {
    const float *own = &values(row * columns), *above = own - (row > 0) * columns,
                *below = own + (row + 1 < view.rows) * columns;
    for (int c = 0; c < columns; ++c) line[c] = min(own[c], min(above[c], below[c]));
    line[-1] = line[0], line[columns] = line[columns - 1];
    for (int c = 0; c < columns; ++c) out(row * columns + c) = min(line[c], min(line[c - 1], line[c + 1]));
  }
}

// For each cluster, sums over its members: of 1, of being `traced`, and of the belief in those that are. Then the
// square of their votes' total times their spread over the view; a vote grows with belief, confidence and depth.
inline void tally(const View& view, In<-1, -1> members, Flags traced, In<-1> belief, In<-1> confidence,
                  float least_inverse_depth, Array<double, -1, 4> out) {
  view.require_cells(0, traced, belief, confidence), view.require_cells(1, members), require_alike(1, members, out);
  for (size_t n = 0; n < members.shape(0); ++n) {
    Lanes size{}, known{}, believed{}, total{}, across{}, down{}, square{};
    for_each_span(view.count, [&](auto span) {
      const Lanes member = span.load(&members(n, 0)), trust = span.load(belief.data());
      const Lanes old = member * to_lanes(span.load(traced.data()));
      const Lanes vote = member * trust * sqrt(span.load(confidence.data())) /
                         max(span.load(view.cell_inverse_depth()), splat<Lanes>(least_inverse_depth));
      const Lanes u = span.load(&view.cells(0, 0)) - view.width / 2.f,
                  v = span.load(&view.cells(1, 0)) - view.height / 2.f;
      size += member, known += old, believed += old * trust;
      total += vote, across += vote * u, down += vote * v, square += vote * (u * u + v * v);
    });
    out(n, 0) = sum(size), out(n, 1) = sum(known), out(n, 2) = sum(believed);
    out(n, 3) = sum(total) * sum(square) - sum(across) * sum(across) - sum(down) * sum(down);
  }
}

// Numbers from 0 for included cells that touch and whose residuals are roughly alike, as limbs' are.
inline void connect(const View& view, Flags included, In<3, -1> residual, NewNumbers parts) {
  view.require_cells(0, included, parts), view.require_cells(1, residual);
  std::vector<int> parents(view.count);  // each is earlier, or the cell itself
  const auto first_of = [&](int i) {
    while (parents[i] != i) i = parents[i] = parents[parents[i]];
    return i;
  };
  const auto of = [&](int i) { return Vector{residual(0, i), residual(1, i), residual(2, i)}; };
  for (int i = 0; i < view.count; ++i) {
    parents[i] = i;
    for (int n = 0; n < 4 && included(i); ++n) {
      const int j = view.neighbour(i / view.columns, i % view.columns, n);
      if (!included(j) || !view.same_surface(view.cell_inverse_depth()[i], view.cell_inverse_depth()[j])) continue;
      const Vector a = of(i), b = of(j), apart = a + b * -1;
      const int mine = first_of(i), theirs = first_of(j);
      if (sqrt(apart.dot(apart)) < 3 + 0.7f * sqrt(std::max(a.dot(a), b.dot(b))))
        parents[std::max(mine, theirs)] = std::min(mine, theirs);
    }
  }
  for (int i = 0, count = 0; i < view.count; ++i)
    parts(i) = !included(i) ? kNone : parents[i] == i ? count++ : parts(first_of(i));
}

}  // namespace dynvo::surfaces
