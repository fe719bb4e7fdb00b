// Gives each pixel to the cell nearby whose depth is most like its own, so that cells end at depth edges.
#pragma once

#include <array>

#include "../common/sampling.h"

namespace dynvo::owners {

using patches::kCell, patches::kCentre;

// `inverse_depth` is inverse depth, negative where it is a guess. `owners` gets cell numbers, counted row by row;
// `cells`, their centres' (u, v, 1/Z); and `measured`, whether that is no guess.
inline void assign(In<-1, -1> inverse_depth, std::array<float, 4> k, float noise, Array<int32_t, -1, -1> owners,
                   Out<3, -1> cells, Out<-1, 3> points, Array<bool, -1> measured, int threads) {
  require_alike(2, inverse_depth, owners);
  require_alike(1, points, measured);
  const int width = inverse_depth.shape(1), rows = inverse_depth.shape(0) / kCell, columns = width / kCell;
  require(inverse_depth.size() == points.shape(0) * kCell * kCell && cells.shape(1) == points.shape(0) &&
              inverse_depth.shape(0) % kCell == 0 && width % kCell == 0,
          "the image is not those cells");
  constexpr int kParts = kCell * kCell / kLanes, kAcross = kCell / kPatchWidth;
  const auto offset = [&](int part) { return part / kAcross * 2 * width + part % kAcross * kPatchWidth; };
  const Lanes across = to_lanes(lane_numbers() % kPatchWidth) - kCentre - 0.25f;
  const Lanes down = to_lanes(lane_numbers() / kPatchWidth) - kCentre - 0.25f;
  parallel_for(rows, threads, [&](int row) {
    for (int column = 0; column < columns; ++column) {
      const int cell = row * columns + column, corner = (row * width + column) * kCell;
      const float u = column * kCell + kCentre, v = row * kCell + kCentre, centre = inverse_depth(int(v), int(u));
      const Point<float> point = point_at(u, v, 1 / abs(centre), {k[0], k[1], k[2], k[3]});
      cells(0, cell) = u, cells(1, cell) = v, cells(2, cell) = abs(centre), measured(cell) = centre > 0;
      Vector{point.x, point.y, point.z}.write(&points(cell, 0));

      Lanes own[kParts], least[kParts];
      Indices best[kParts];
      for (int part = 0; part < kParts; ++part) {
        own[part] = abs(two_rows(inverse_depth.data() + corner + offset(part), width));
        least[part] = splat<Lanes>(INFINITY), best[part] = Indices{} + cell;
      }
      for (int r = std::max(row - 1, 0); r <= std::min(row + 1, rows - 1); ++r)
        for (int c = std::max(column - 1, 0); c <= std::min(column + 1, columns - 1); ++c) {
          const float d = std::abs(inverse_depth(r * kCell + kCentre, c * kCell + kCentre));
          const float per_depth = 2 * kCell / depth_edge(noise, d);  // an edge counts as two cells' width
          const Lanes left = across + float(kCell * (column - c)), top = down + float(kCell * (row - r));
          DYNVO_UNROLL
          for (int part = 0; part < kParts; ++part) {
            const Lanes x = left + float(part % kAcross * kPatchWidth), y = top + float(part / kAcross * 2);
            const Lanes cost = square_length(Point<Lanes>{x, y, (own[part] - d) * per_depth});
            best[part] = cost < least[part] ? Indices{} + (r * columns + c) : best[part];
            least[part] = min(cost, least[part]);
          }
        }
      for (int part = 0; part < kParts; ++part)
        store_two_rows(owners.data() + corner + offset(part), width, best[part]);
    }
  });
}

}  // namespace dynvo::owners
