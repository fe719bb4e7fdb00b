// Symmetric matrices of up to six rows, in float64. See geometry/matrices.py.
#pragma once

#include "lanes.h"

namespace dynvo::matrices {

constexpr int kMost = 6, kSweeps = 30;

// In place, by Gauss-Jordan elimination. A positive definite matrix needs no pivoting.
inline void invert_definite(Array<double, -1, -1, -1> all) {
  const size_t size = all.shape(1);
  require(all.shape(2) == size, "the matrices are not square");
  for (size_t n = 0; n < all.shape(0); ++n)
    for (size_t k = 0; k < size; ++k) {
      const double share = 1 / std::exchange(all(n, k, k), 1);
      for (size_t c = 0; c < size; ++c) all(n, k, c) *= share;
      for (size_t r = 0; r < size; ++r) {
        if (r == k) continue;
        const double factor = std::exchange(all(n, r, k), 0);
        for (size_t c = 0; c < size; ++c) all(n, r, c) -= factor * all(n, k, c);
      }
    }
}

// Changes the basis until b is the identity, by Gram-Schmidt, and then until a is diagonal, by Jacobi's rotations.
inline void generalised_eigh(Array<const double, -1, -1> given_a, Array<const double, -1, -1> given_b,
                             Array<double, -1> values, Array<double, -1, -1> vectors) {
  const int size = values.size();
  require_alike(2, given_a, given_b, vectors), require_alike(1, values, vectors);
  require(size <= kMost && vectors.shape(1) == values.size(), "the matrices are not small and square");
  using Square = double[kMost][kMost];
  Square a{}, b{}, basis{};
  for (int r = 0; r < size; ++r)
    for (int c = 0; c < size; ++c) a[r][c] = given_a(r, c), b[r][c] = given_b(r, c), basis[r][c] = r == c;
  // Basis vectors p and q become pp·p + pq·q and qp·p + qq·q.
  const auto mix = [&](int p, int q, double pp, double pq, double qp, double qq) {
    const auto two = [=](double& x, double& y) {
      const double old = x;
      x = pp * x + pq * y, y = qp * old + qq * y;
    };
    for (int k = 0; k < size; ++k) two(a[k][p], a[k][q]), two(basis[k][p], basis[k][q]);
    for (int k = 0; k < size; ++k) two(a[p][k], a[q][k]);
  };
  for (int p = 0; p < size; ++p) {
    require(b[p][p] > 0, "the second matrix is not positive definite");
    for (int q = p + 1; q < size; ++q) {
      const double along = b[q][p] / b[p][p];
      for (int k = p + 1; k < size; ++k) b[q][k] -= along * b[p][k];
      mix(p, q, 1, 0, -along, 1);
    }
    const double scale = 1 / std::sqrt(b[p][p]);
    for (int k = 0; k < size; ++k) a[p][k] *= scale, a[k][p] *= scale, basis[k][p] *= scale;
  }
  for (int sweep = 0, rotated = true; rotated && sweep < kSweeps; ++sweep) {
    rotated = false;
    for (int p = 0; p < size; ++p)
      for (int q = p + 1; q < size; ++q) {
        if (!(std::abs(a[p][q]) > 1e-9 * (std::abs(a[p][p]) + std::abs(a[q][q])))) continue;
        const double cotangent = (a[q][q] - a[p][p]) / (2 * a[p][q]);  // of twice the angle
        const double tangent = 1 / (cotangent + std::copysign(std::sqrt(cotangent * cotangent + 1), cotangent));
        const double cosine = 1 / std::sqrt(tangent * tangent + 1), sine = tangent * cosine;
        mix(p, q, cosine, -sine, sine, cosine), rotated = true;
      }
  }
  for (int r = 0; r < size; ++r) values(r) = a[r][r], std::copy_n(basis[r], size, &vectors(r, 0));
}

}  // namespace dynvo::matrices
