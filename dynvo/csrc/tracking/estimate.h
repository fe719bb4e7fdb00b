// Gauss-Newton steps on one rigid motion.
#pragma once

#include "../common/rigid.h"

namespace dynvo {

using Informations = Array<double, -1, 6, 6>;
using GivenInformations = Array<const double, -1, 6, 6>;

// A 4×4 motion under refinement in place, held near its start by `prior`, a 6×6 information matrix.
struct Estimate {
  double (*motion)[4];
  const double (*prior)[6];
  double from_start[6] = {};
  double last_step[6] = {}, last_gradient[6] = {};

  Estimate(double* motion, const double* prior)
      : motion(reinterpret_cast<double (*)[4]>(motion)), prior(reinterpret_cast<const double (*)[6]>(prior)) {}

  Motion<float> rounded() const { return rigid::rounded(motion[0]); }

  // Before the cost changes.
  void forget_steps() { std::fill_n(last_step, 6, 0); }

  // By how much H overstates the cost's curvature along the last step: the Barzilai-Borwein step size.
  double gain(const Normal<double>& normal, double most) const {
    double expected = 0, found = 0;
    for (int r = 0; r < 6; ++r) {
      found += last_step[r] * (last_gradient[r] - normal.b[r]);
      for (int c = 0; c <= r; ++c)
        expected += (c < r ? 2 : 1) * last_step[r] * normal.h[normal.at(r, c)] * last_step[c];
    }
    return expected > 0 ? std::max(expected / std::max(found, expected / most), 1.0) : 1;
  }

  // Takes one step, up to `most_gain` times as long as Gauss-Newton's. Returns that one's squared Mahalanobis length.
  double step(const Normal<Lanes>& lanes, double most_gain = 1) {
    Normal<double> normal;
    for (int r = 0; r < 6; ++r) {
      normal.b[r] = sum(lanes.b[r]);
      for (int c = 0; c < 6; ++c) normal.b[r] -= prior[r][c] * from_start[c];
      for (int c = 0; c <= r; ++c) normal.h[normal.at(r, c)] = sum(lanes.h[normal.at(r, c)]) + prior[r][c];
      normal.h[normal.at(r, r)] = normal.h[normal.at(r, r)] * (1 + 1e-5) + 1e-3;  // above float32's rounding
    }
    double x[6], length = 0;
    normal.solve(x);
    for (int r = 0; r < 6; ++r) length += x[r] * normal.b[r];
    if (!std::isfinite(length)) return 0;
    const double longer = gain(normal, most_gain);
    for (int r = 0; r < 6; ++r) from_start[r] += last_step[r] = x[r] *= longer, last_gradient[r] = normal.b[r];
    const double half = 1 / std::sqrt(4 + x[3] * x[3] + x[4] * x[4] + x[5] * x[5]);
    const double pose[7] = {x[0], x[1], x[2], half * x[3], half * x[4], half * x[5], 2 * half};
    const auto update = Motion<double>::from_pose(pose);
    for (int c = 0; c < 4; ++c) {
      const double column[4] = {motion[0][c], motion[1][c], motion[2][c], motion[3][c]};
      for (int r = 0; r < 3; ++r) {
        motion[r][c] = 0;
        for (int k = 0; k < 4; ++k) motion[r][c] += update.m[r][k] * column[k];
      }
    }
    return length;
  }
};

// The priors of K motions: one for all, or one each.
inline const double* prior_of(const GivenInformations& priors, size_t group, size_t groups) {
  require(priors.shape(0) == 1 || priors.shape(0) == groups, "the priors do not fit the motions");
  return &priors(group % priors.shape(0), 0, 0);
}

}  // namespace dynvo
