// What a frame's samples say of a smooth error in their disparities. See rig.py.
#pragma once

#include "samples.h"

namespace dynvo::calibration {

// After the twist: the terms of what is added to the disparities, a pixel of which is `pixel` 1/metres.
enum Column { kOffset = 6, kByX, kByY, kBow, kError, kColumns };

// Each sample's derivatives of brightness and its error, in deviations, times the root of its robust weight.
inline void linearise(samples::Rows rows, const View& view, rigid::GivenMatrix matrix, float pixel, float noise, Out<kColumns, -1> out) {
  require(out.shape(1) == rows.shape(0), "the output does not fit the samples");
  const Motion<float> motion = rigid::rounded(matrix.data());
  for_each_span(rows.shape(0), [&](auto span) {
    const auto read = [&](int column) { return gather(rows.data() + column, span.numbers() * samples::kWidth); };
    const Point<Lanes> point{read(0), read(1), read(2)}, moved = motion(point);
    const Projection<Lanes> seen(moved, view.k, kLeastDepth);
    const auto brightness = [&](float across, float down) {
      return Sampler(seen.at[0] + across, seen.at[1] + down, view.height, view.width)(view.contrasts[0].data());
    };
    // Slopes over two pixels, which the noise in the error does not share.
    const Lanes by_u = (brightness(1, 0) - brightness(-1, 0)) / 2, by_v = (brightness(0, 1) - brightness(0, -1)) / 2;
    Lanes column[kColumns];
    for (int c = 0; c < 6; ++c) column[c] = by_u * seen.jacobian[0][c] + by_v * seen.jacobian[1][c];
    column[kOffset] = pixel * point.z * (column[0] * motion.m[0][3] + column[1] * motion.m[1][3] + column[2] * motion.m[2][3]);
    const Lanes x = point.x / point.z, y = point.y / point.z;
    column[kByX] = x * column[kOffset], column[kByY] = y * column[kOffset], column[kBow] = x * column[kByX];
    column[kError] = read(samples::kBrightness) - brightness(0, 0);
    const Lanes inside = Sampler(seen.at[0] - 2, seen.at[1] - 2, view.height - 4, view.width - 4).inside;
    const Lanes weight = root(read(samples::kWeight)) * inside / (noise + column[kError] * column[kError] / (3 * noise));
    for (int c = 0; c < kColumns; ++c) span.store(&out(c, 0), moved.z > 0.05f ? weight * column[c] : Lanes{});
  });
}

}  // namespace dynvo::calibration
