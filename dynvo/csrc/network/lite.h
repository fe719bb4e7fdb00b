// What lies between lite's layers. Each is the twin of its namesake in sceneflow/lite.py, for a batch of one.
#pragma once

#include "../common/lanes.h"

namespace dynvo::lite {

using patches::kCell, patches::kCentre, patches::kCues;
constexpr float kDepthGain = 20;

inline void copy(In<1, -1, -1, -1> from, Out<1, -1, -1, -1> to, int threads) {
  require_alike(4, from, to);
  const size_t row = from.shape(2) * from.shape(3);
  parallel_for(from.shape(1), threads, [&](int y) { std::copy_n(from.data() + y * row, row, to.data() + y * row); });
}

inline void blocks(In<1, 1, -1, -1> image, int side, Out<1, -1, -1, -1> out, int threads) {
  const int rows = out.shape(1), columns = out.shape(2);
  require(image.shape(2) == size_t(rows * side) && image.shape(3) == size_t(columns * side) &&
              out.shape(3) == size_t(side * side),
          "the blocks do not fit the image");
  parallel_for(rows * side, threads, [&](int y) {
    const float* from = &image(0, 0, y, 0);
    float* to = &out(0, y / side, 0, y % side * side);
    for (int x = 0; x < columns; ++x, from += side, to += side * side)
      if (side == 4) std::memcpy(to, from, 16);
      else std::copy_n(from, side, to);
  });
}

inline void normalised(In<1, -1, -1, -1> features, Out<1, -1, -1, -1> out, int threads) {
  require_alike(4, features, out);
  const size_t channels = features.shape(3);
  parallel_steps(features.size(), channels, threads, [&](int i) {
    const float* from = features.data() + i;
    Lanes squares{};
    for_each_span(channels, [&](auto span) { squares += span.load(from) * span.load(from); });
    const float gain = 2 / std::max(std::sqrt(sum(squares)), 1e-12f);
    for_each_span(channels, [&](auto span) { span.store(out.data() + i, gain * span.load(from)); });
  });
}

inline void coarse_grid(In<1, -1, -1> inverse_depth, In<1> scale, In<1, 4> intrinsics, int origin, Out<1, -1, -1> cells,
                        Out<1, 4> coarse, int) {
  const size_t rows = cells.shape(1), columns = cells.shape(2);
  require(inverse_depth.shape(1) == rows * kCell && inverse_depth.shape(2) == columns * kCell,
          "the grid does not fit the image");
  for (size_t y = 0; y < rows; ++y)
    for (size_t x = 0; x < columns; ++x)
      cells(0, y, x) = inverse_depth(0, y * kCell + kCentre, x * kCell + kCentre) / scale(0);
  for (int n = 0; n < 4; ++n) coarse(0, n) = (intrinsics(0, n) - (n < 2 ? 0 : origin)) / kCell;
}

inline void with_depth(In<1, -1, -1, -1> trunk, In<1, -1, -1> cells, Out<1, -1, -1, -1> out, int threads) {
  require_alike(3, trunk, cells, out);
  const int rows = out.shape(1), columns = out.shape(2), channels = trunk.shape(3);
  require(out.shape(3) == size_t(channels + 4), "depth takes four channels");
  parallel_for(rows, threads, [&](int y) {
    for_each_span(columns, [&](auto span) {
      const Indices x = min(span.first + lane_numbers(), Indices{} + (columns - 1));
      const auto level = [&](int row, Indices at) {
        return clamp(natural_log(abs(gather(&cells(0, row, 0), at))), -5, 2) + 1;
      };
      const Lanes own = level(y, x), down = hyperbolic_tangent(5 * (level(std::min(y + 1, rows - 1), x) - own));
      const Lanes across = hyperbolic_tangent(5 * (level(y, min(x + 1, Indices{} + (columns - 1))) - own));
      for (int l = 0; l < span.count; ++l) {
        float* to = std::copy_n(&trunk(0, y, x[l], 0), channels, &out(0, y, x[l], 0));
        to[0] = own[l], to[1] = down[l], to[2] = across[l], to[3] = cells(0, y, x[l]) < 0;
      }
    });
  });
}

inline void in_metres(In<1, -1, -1, 7> field, In<1> scale, Out<1, -1, -1, 7> out, int) {
  require_alike(3, field, out);
  const float shrink = 1 / scale(0);
  for (size_t i = 0; i < field.size(); i += 7)
    for (int c = 0; c < 7; ++c) out.data()[i + c] = field.data()[i + c] * (c < 3 ? shrink : 1);
}

inline void with_cues(In<1, -1, -1, 8> motion, In<1, -1, -1, kCues> cues, In<1> scale, Out<1, -1, -1, 8 + kCues> out,
                      int threads) {
  require_alike(3, motion, cues, out);
  const float gain = kCell * kDepthGain / scale(0);
  parallel_for(motion.size() / 8, threads, [&](size_t i) {
    float* to = out.data() + i * (8 + kCues);
    for_each_span(8, [&](auto span) { span.store(to, clamp(span.load(motion.data() + i * 8), -50, 50)); });
    for_each_span(kCues, [&](auto span) { span.store(to + 8, clamp(span.load(cues.data() + i * kCues), -50, 50)); });
    to[8 + 2] = clamp(cues.data()[i * kCues + 2] * gain, -8, 8);
  });
}

inline void targets(In<1, -1, -1, 3> seen, In<1, -1, -1, 8 + kCues> motion, In<1, -1, -1, 6> revision,
                    In<1, -1, -1, 3> logits, Out<1, -1, -1, 3> target, Out<1, -1, -1, 3> confidence, int threads) {
  require_alike(3, seen, motion, revision, logits, target, confidence);
  const int count = seen.size();
  parallel_spans(count, threads, [&](auto span) {
    const Indices n = span.numbers(), cell = n / 3, axis = n - 3 * cell;
    const Lanes unit = axis == 2 ? splat<Lanes>(1 / kDepthGain) : splat<Lanes>(1);
    const Lanes own = gather(revision.data(), 6 * cell + axis), choice = gather(revision.data() + 3, 6 * cell + axis);
    const Lanes patch = gather(motion.data() + 8, (8 + kCues) * cell + axis) / kCell;
    span.store(target.data(), span.load(seen.data()) + unit * (own + sigmoid(choice) * (patch - own)));
    span.store(confidence.data(), sigmoid(span.load(logits.data())) / (unit * unit));
  });
}

}  // namespace dynvo::lite
