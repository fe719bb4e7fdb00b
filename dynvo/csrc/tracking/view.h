// A frame as the tracking kernels see it. See frame.py.
#pragma once

#include <array>

#include "../common/rigid.h"
#include "../common/sampling.h"

namespace dynvo {

using patches::kCell, patches::kCentre;
constexpr int kNone = -1;  // the track or part of a cell that is in none
constexpr int kLevels = 3;
using Flags = Array<const bool, -1>;
using NewFlags = Array<bool, -1>;
using Numbers = Array<const int64_t, -1>;
using NewNumbers = Array<int64_t, -1>;

inline namespace DYNVO_MODULE {  // Python can load several of the modules, and needs their classes apart

struct View {
  In<-1, -1> grey, inverse_depth;                             // inverse depth is negative where it is a guess
  std::array<In<-1, -1>, kLevels> contrasts, inverse_depths;  // the pyramid, with 0 in holes
  Array<const int32_t, -1, -1> owners;                        // each pixel's cell
  In<3, -1> cells;                                            // u, v, 1/Z
  In<-1, 3> points;
  Flags measured;
  Intrinsics k;
  float noise;  // of inverse depth
  Owners owners_of_arrays;
  int height = grey.shape(0), width = grey.shape(1), rows = height / kCell, columns = width / kCell,
      count = rows * columns;

  void check() const {
    require_alike(2, grey, inverse_depth, contrasts[0], owners);
    require(rows >= 2 && columns >= 2 && height % kCell == 0 && width % kCell == 0, "the image is not whole cells");
    for (int level = 0; level < kLevels; ++level)
      require(std::min({contrasts[level].shape(0), contrasts[level].shape(1), inverse_depths[level].shape(0),
                        inverse_depths[level].shape(1)}) > 1,
              "a level is too small");
    require_cells(0, points, measured), require_cells(1, cells);
  }

  template <class... A> void require_cells(int axis, const A&... arrays) const {
    require(((arrays.shape(axis) == size_t(count)) && ...), "an array does not fit the cells");
  }

  const float* cell_inverse_depth() const { return &cells(2, 0); }
  Point<float> point(int cell) const { return {points(cell, 0), points(cell, 1), points(cell, 2)}; }
  patches::Image image() const { return {grey.data(), inverse_depth.data(), height, width}; }

  // Whether one surface could have these two inverse depths within a cell or so.
  template <class F> auto same_surface(F a, F b) const { return abs(a - b) < depth_edge(noise, (a + b) / 2); }

  // Of pixels that are counted row by row.
  Indices row_of(Indices pixel) const {
    const Indices y = truncate((to_lanes(pixel) + 0.5f) / float(width)), over = pixel - y * width;
    return y + (over < 0) - (over >= width);  // past float32's integers
  }

  // Outside the image, at its nearest border.
  int owner_at(float u, float v) const {
    return owners(int(clamp(v, 0, height - 1) + 0.5f), int(clamp(u, 0, width - 1) + 0.5f));
  }

  // Neighbour n of 8, row by row; the cell itself where the grid ends. I is int or Indices.
  template <class I> I neighbour(I row, I column, int n) const {
    const int place = n + (n > 3);
    const I r = row + (place / 3 - 1), c = column + (place % 3 - 1);
    return (r | c | (rows - 1 - r) | (columns - 1 - c)) < 0 ? row * columns + column : r * columns + c;
  }
};

}  // namespace DYNVO_MODULE

// Where a point lands: (u, v, 1/Z).
template <class F> DYNVO_INLINE Point<F> projected(const Point<F>& point, const Intrinsics& k) {
  const Projection<F> seen(point, k, kMinDepth);
  return {seen.at[0], seen.at[1], seen.at[2]};
}

// Points, one set or one for each motion, carried into a view. See `Frame.trace`.
inline void trace(const View& view, rigid::GivenMatrices motions, In<-1, -1, 3> points, Array<int64_t, -1, -1> cells,
                  Out<-1, -1> inverse_depths, Array<bool, -1, -1> inside, Array<bool, -1, -1> alike) {
  require_alike(1, motions, cells);
  require_alike(2, cells, inverse_depths, inside, alike);
  require(cells.shape(1) == points.shape(1) && (points.shape(0) == 1 || points.shape(0) == cells.shape(0)),
          "the points do not fit the motions");
  const int count = cells.shape(1);
  for (size_t m = 0; m < cells.shape(0); ++m) {
    const Motion<float> motion = rigid::rounded(&motions(m, 0, 0));
    const float* from = &points(m % points.shape(0), 0, 0);
    for_each_span(count, [&](auto span) {
      const Indices i = 3 * span.numbers();
      const auto to =
          projected(motion(Point<Lanes>{gather(from, i), gather(from + 1, i), gather(from + 2, i)}), view.k);
      const Lanes u = clamp(to.x, 0, view.width - 1), v = clamp(to.y, 0, view.height - 1);
      const Indices cell = gather(view.owners.data(), truncate(v + 0.5f) * view.width + truncate(u + 0.5f));
      span.store(&cells(m, 0), cell), span.store(&inverse_depths(m, 0), to.z);
      span.store(&inside(m, 0), (u == to.x) & (v == to.y) & 1);
      span.store(&alike(m, 0), view.same_surface(gather(view.cell_inverse_depth(), cell), to.z) & 1);
    });
  }
}

}  // namespace dynvo
