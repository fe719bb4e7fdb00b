// Between the forms of a rigid motion, in float64. See geometry/se3.py.
#pragma once

#include "lanes.h"

namespace dynvo::rigid {

using Matrices = Array<double, -1, 4, 4>;
using GivenMatrices = Array<const double, -1, 4, 4>;
using GivenMatrix = Array<const double, 4, 4>;
template <int kWidth> using Rows = Array<double, -1, kWidth>;
template <int kWidth> using GivenRows = Array<const double, -1, kWidth>;

inline Motion<float> rounded(const double* matrix) {
  Motion<float> motion;
  for (int r = 0; r < 3; ++r) std::copy_n(matrix + 4 * r, 4, motion.m[r]);
  return motion;
}

// The quaternion may have any length.
template <class T> void write_matrix(const T* pose, double* matrix) {
  double unit[7], square = 0;
  for (int c = 3; c < 7; ++c) square += double(pose[c]) * pose[c];
  for (int c = 0; c < 7; ++c) unit[c] = c < 3 ? pose[c] : pose[c] / std::sqrt(square);
  std::memcpy(matrix, Motion<double>::from_pose(unit).m, 12 * sizeof(double));
  matrix[12] = matrix[13] = matrix[14] = 0, matrix[15] = 1;
}

// From the largest of the quaternion's parts, so that nothing cancels. Its last is not negative.
template <class T> void write_pose(const double* matrix, T* pose) {
  const auto m = [&](int r, int c) { return matrix[4 * r + c]; };
  const double trace = m(0, 0) + m(1, 1) + m(2, 2);
  const int i = m(0, 0) >= std::max(m(1, 1), m(2, 2)) ? 0
                : m(1, 1) >= m(2, 2)                  ? 1
                                                      : 2,
            j = (i + 1) % 3, k = (i + 2) % 3;
  double q[4] = {m(2, 1) - m(1, 2), m(0, 2) - m(2, 0), m(1, 0) - m(0, 1), 1 + trace};
  if (m(i, i) > trace) q[3] = q[i], q[i] = 1 - trace + 2 * m(i, i), q[j] = m(j, i) + m(i, j), q[k] = m(k, i) + m(i, k);
  const double length = std::copysign(std::sqrt(q[0] * q[0] + q[1] * q[1] + q[2] * q[2] + q[3] * q[3]), q[3]);
  for (int c = 0; c < 7; ++c) pose[c] = c < 3 ? m(c, 3) : q[c - 3] / length;
}

inline void write_from_vector(const double* translation, const double* rotation, double* matrix) {
  const double angle = std::hypot(rotation[0], rotation[1], rotation[2]),
               sine = angle > 0 ? std::sin(angle / 2) / angle : 0;
  const double pose[7] = {translation[0],     translation[1],     translation[2],     sine * rotation[0],
                          sine * rotation[1], sine * rotation[2], std::cos(angle / 2)};
  write_matrix(pose, matrix);
}

inline void to_rows(GivenMatrices motions, Rows<7> poses) {
  require_alike(1, motions, poses);
  for (size_t n = 0; n < poses.shape(0); ++n) write_pose(&motions(n, 0, 0), &poses(n, 0));
}

inline void from_rows(GivenRows<7> poses, Matrices motions) {
  require_alike(1, motions, poses);
  for (size_t n = 0; n < poses.shape(0); ++n) write_matrix(&poses(n, 0), &motions(n, 0, 0));
}

inline void to_vectors(GivenMatrices motions, Rows<6> vectors) {
  require_alike(1, motions, vectors);
  for (size_t n = 0; n < vectors.shape(0); ++n) {
    double pose[7];
    write_pose(&motions(n, 0, 0), pose);
    const double sine = std::hypot(pose[3], pose[4], pose[5]),
                 gain = sine > 0 ? 2 * std::atan2(sine, pose[6]) / sine : 0;
    for (int c = 0; c < 6; ++c) vectors(n, c) = pose[c] * (c < 3 ? 1 : gain);
  }
}

inline void from_vectors(GivenRows<6> vectors, Matrices motions) {
  require_alike(1, motions, vectors);
  for (size_t n = 0; n < vectors.shape(0); ++n) write_from_vector(&vectors(n, 0), &vectors(n, 3), &motions(n, 0, 0));
}

// By cofactors: a transpose would let the rounding in a long chain of products grow.
inline void inverse(GivenMatrices motions, Matrices inverses) {
  require_alike(1, motions, inverses);
  for (size_t n = 0; n < motions.shape(0); ++n) {
    const auto m = [&](int r, int c) { return motions(n, r % 3, c % 3); };
    const auto cofactor = [&](int r, int c) {
      return m(r + 1, c + 1) * m(r + 2, c + 2) - m(r + 1, c + 2) * m(r + 2, c + 1);
    };
    const double determinant = m(0, 0) * cofactor(0, 0) + m(0, 1) * cofactor(0, 1) + m(0, 2) * cofactor(0, 2);
    for (int r = 0; r < 3; ++r) {
      inverses(n, r, 3) = inverses(n, 3, r) = 0;
      for (int c = 0; c < 3; ++c)
        inverses(n, r, 3) -= (inverses(n, r, c) = cofactor(c, r) / determinant) * motions(n, c, 3);
    }
    inverses(n, 3, 3) = 1;
  }
}

// Each rotates by its rotation vector, and moves a point onto its pivot.
inline void about_pivots(GivenRows<3> pivots, GivenRows<3> translations, GivenRows<3> rotations, Matrices motions) {
  require_alike(1, motions, pivots, translations, rotations);
  for (size_t n = 0; n < pivots.shape(0); ++n) {
    write_from_vector(&pivots(n, 0), &rotations(n, 0), &motions(n, 0, 0));
    for (int r = 0; r < 3; ++r)
      for (int c = 0; c < 3; ++c) motions(n, r, 3) -= motions(n, r, c) * (pivots(n, c) - translations(n, c));
  }
}

}  // namespace dynvo::rigid
