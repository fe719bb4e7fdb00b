// Jacobians for self-calibration. See direct/self_calibration.py.
#pragma once

#include "samples.h"

namespace dynvo::calibration {

// A column for every `stride`-th sample: the derivatives of its brightness by a twist and by the unknowns,
// and then its error; in sigmas, times the square root of its robust weight.
// `unknowns(row, point, by_translation, out)` gives the middle ones from those by a translation of the moved point.
template <int kUnknowns, class Unknowns>
void linearise(const samples::Rows& rows, int stride, const View& view, const rigid::GivenMatrix& matrix, float noise,
               const Out<7 + kUnknowns, -1>& out, Unknowns unknowns) {
  require(stride > 0 && out.shape(1) == rows.shape(0) / stride, "the output does not fit the samples");
  const Motion<float> motion = rigid::rounded(matrix.data());
  for_each_span(out.shape(1), [&](auto span) {
    const Indices row = span.numbers() * stride;
    const samples::Sample sample = samples::read(rows, row);
    const Point<Lanes> point = sample.point, moved = motion(point);
    const Projection<Lanes> seen(moved, view.k, kMinDepth);
    const auto brightness = [&](float across, float down) {
      return Sampler(seen.at[0] + across, seen.at[1] + down, view.height, view.width)(view.contrasts[0].data());
    };
    // Slopes over two pixels, which the noise in the error does not share.
    const Lanes by_u = (brightness(1, 0) - brightness(-1, 0)) / 2, by_v = (brightness(0, 1) - brightness(0, -1)) / 2;
    Lanes column[7 + kUnknowns];
    for (int c = 0; c < 6; ++c) column[c] = by_u * seen.jacobian[0][c] + by_v * seen.jacobian[1][c];
    unknowns(row, point, column, column + 6);
    const Lanes error = column[6 + kUnknowns] = sample.brightness[0] - brightness(0, 0);
    const Lanes inside = Sampler(seen.at[0] - 2, seen.at[1] - 2, view.height - 4, view.width - 4).inside;
    const Lanes weight = sqrt(sample.weight) * inside / (noise + error * error / (3 * noise));
    for (int c = 0; c < 7 + kUnknowns; ++c) span.store(&out(c, 0), moved.z > 0.05f ? weight * column[c] : Lanes{});
  });
}

// The unknowns are pixels added to the disparities, times 1, x, y and x². A pixel is `pixel` 1/metres.
inline void by_offsets(samples::Rows rows, int stride, const View& view, rigid::GivenMatrix motion, float noise,
                       float pixel, Out<11, -1> out) {
  const float t[3] = {float(motion(0, 3)), float(motion(1, 3)), float(motion(2, 3))};
  linearise<4>(rows, stride, view, motion, noise, out,
               [&](Indices, const Point<Lanes>& p, const Lanes* by, Lanes* terms) {
                 terms[0] = pixel * p.z * (by[0] * t[0] + by[1] * t[1] + by[2] * t[2]);
                 terms[1] = p.x / p.z * terms[0], terms[2] = p.y / p.z * terms[0], terms[3] = p.x / p.z * terms[1];
               });
}

// The unknown is the readout time. See samples::place for its Jacobians.
inline void by_readout(samples::Rows rows, int stride, const View& view, rigid::GivenMatrix motion, float noise,
                       In<3, -1> readout_jacobians, Out<8, -1> out) {
  require(readout_jacobians.shape(1) == rows.shape(0), "the readout_jacobians do not fit the samples");
  linearise<1>(rows, stride, view, motion, noise, out,
               [&](Indices row, const Point<Lanes>&, const Lanes* by, Lanes* term) {
                 *term = by[0] * gather(&readout_jacobians(0, 0), row) + by[1] * gather(&readout_jacobians(1, 0), row) +
                         by[2] * gather(&readout_jacobians(2, 0), row);
               });
}

}  // namespace dynvo::calibration
