// How well each cell's motion carries its 8×8 pixels into the other frame: see sceneflow/patches.py.
#pragma once

#include "../common/sampling.h"

namespace dynvo::patches {

// Two frames of one size. Inverse depths are negative where they are guesses.
struct Comparison {
  Image own, other;
  Intrinsics k;

  // Each lane gets one cell's cues. `motion(cell)` gives its Motion<float>.
  template <class Span, class Motions> void write(Span cells, Motions motion, Lanes* cues) const {
    Lanes sums[kSums][kLanes], totals[kSums];
    for (int l = 0; l < kLanes; ++l)
      if (l < cells.count) sum_cell(cells.first + l, motion(cells.first + l), &sums[0][l]);
      else
        for (auto& of_cells : sums) of_cells[l] = of_cells[0];
    for (int s = 0; s < kSums; ++s) totals[s] = sum_each(sums[s]);
    write_cues(totals, cues);
  }

 private:
  void sum_cell(int cell, const Motion<float>& motion, Lanes* to) const {
    const int width = own.width, top = cell / (width / kCell) * kCell, left = cell % (width / kCell) * kCell;
    const float *inverse_depth = own.inverse_depth + top * width + left, *grey = own.grey + top * width + left;
    int down = width;
    float bordered[kCell + 2][kCell + 2];
    if (!top || !left || top + kCell == own.height || left + kCell == width) {
      for (int y = -1; y <= kCell; ++y) {
        const float* row = own.grey + std::clamp(top + y, 0, own.height - 1) * width + left;
        std::copy_n(row, kCell, bordered[y + 1] + 1);
        bordered[y + 1][0] = row[-(left > 0)], bordered[y + 1][kCell + 1] = row[kCell - (left + kCell == width)];
      }
      grey = &bordered[1][1], down = kCell + 2;
    }
    // A cell's rows lie far apart, which defeats the CPU's own prefetching. This fetches the next row of cells.
    const int ahead = std::min((top + kCell) * width + left * kCell, own.height * width - kCell * kCell);
    for (const float* image : {own.grey, own.inverse_depth, other.grey, other.inverse_depth})
      for (int n = 0; n < kCell * kCell; n += 16) __builtin_prefetch(image + ahead + n, 0, 2);
    const float centre = abs(inverse_depth[kCentre * width + kCentre]);
    // The cell's parts go through each stage together, since one alone is a long chain of steps.
    constexpr int kParts = kCell * kCell / kLanes, kAcross = kCell / kPatchWidth;
    const auto x_of = [](int part) { return part % kAcross * kPatchWidth; };
    const auto y_of = [](int part) { return part / kAcross * 2; };
    const Lanes u = to_lanes(left + lane_numbers() % kPatchWidth), v = to_lanes(top + lane_numbers() / kPatchWidth);
    Lanes inverse_depths[kParts], sums[kSums] = {};
    Point<Lanes> places[kParts];
    Found<Lanes> found[kParts];
    DYNVO_UNROLL
    for (int part = 0; part < kParts; ++part) {
      inverse_depths[part] = two_rows(inverse_depth + y_of(part) * width + x_of(part), width);
      places[part] = landing(u + float(x_of(part)), v + float(y_of(part)), inverse_depths[part], motion, k);
    }
#pragma GCC unroll 1
    for (int part = 0; part < kParts; ++part) found[part] = look_at<PatchSampler>(places[part], other);
    DYNVO_UNROLL
    for (int part = 0; part < kParts; ++part) {
      const float* first = grey + y_of(part) * down + x_of(part);
      const auto at = [&](int across, int below) { return two_rows(first + below * down + across, down); };
      const Pixel<Lanes> pixel{inverse_depths[part], at(0, 0), 0.5f * (at(1, 0) - at(-1, 0)),
                               0.5f * (at(0, 1) - at(0, -1))};
      add_pixel(pixel, centre, found[part], sums);
    }
    DYNVO_UNROLL
    for (int s = 0; s < kSums; ++s) to[s * kLanes] = sums[s];
  }
};

inline void compare(In<-1, -1, -1, 7> field, In<-1, -1, -1> grey1, In<-1, -1, -1> inverse_depth1, In<-1, -1, -1> grey2,
                    In<-1, -1, -1> inverse_depth2, In<-1, 4> intrinsics, Out<-1, -1, -1, kCues> cues, int threads) {
  const int batches = field.shape(0), cells = field.shape(1) * field.shape(2);
  const int height = inverse_depth1.shape(1), width = inverse_depth1.shape(2);
  require_alike(3, field, cues);
  require_alike(3, grey1, inverse_depth1, grey2, inverse_depth2);
  require_alike(1, field, inverse_depth1, intrinsics);
  require(field.shape(1) * kCell == size_t(height) && field.shape(2) * kCell == size_t(width),
          "the images do not fit the field");
  for (int b = 0; b < batches; ++b)
    parallel_steps(cells, kLanes, threads, [&](int first) {
      const Comparison frames{{&grey1(b, 0, 0), &inverse_depth1(b, 0, 0), height, width},
                              {&grey2(b, 0, 0), &inverse_depth2(b, 0, 0), height, width},
                              intrinsics_of(intrinsics.data(), b)};
      const Span<false> span{first, std::min(kLanes, cells - first)};
      Lanes found[kCues];
      frames.write(span, [&](int cell) { return Motion<float>::from_pose(&field(b, 0, 0, 0) + 7 * cell); }, found);
      for (int l = 0; l < span.count; ++l)
        for (int c = 0; c < kCues; ++c) (&cues(b, 0, 0, 0))[(first + l) * kCues + c] = found[c][l];
    });
}

}  // namespace dynvo::patches
