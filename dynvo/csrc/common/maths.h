// The per-pixel maths, for the CPU and for CUDA.
// F is float, or a SIMD vector with one pixel in each lane; `c ? a : b` selects by lane.
#pragma once

#ifndef __CUDACC_RTC__  // NVRTC has no system headers, and knows these functions without them
#include <math.h>
#endif

#ifdef __CUDACC__
#define DYNVO_INLINE __host__ __device__ __forceinline__
#define DYNVO_UNROLL _Pragma("unroll")
#else
#define DYNVO_INLINE inline __attribute__((always_inline))
#define DYNVO_UNROLL _Pragma("GCC unroll 21")
#endif

namespace dynvo {

DYNVO_INLINE float exponential(float x) { return expf(x); }
DYNVO_INLINE float natural_log(float x) { return logf(x); }
DYNVO_INLINE float sqrt(float x) { return sqrtf(x); }
DYNVO_INLINE int truncate(float x) { return int(x); }
DYNVO_INLINE float to_lanes(int i) { return float(i); }

template <class F> DYNVO_INLINE F splat(float x) { return x - F{}; }
template <class F> DYNVO_INLINE F abs(F x) { return x < 0 ? -x : x; }
template <class F> DYNVO_INLINE F min(F a, F b) { return a < b ? a : b; }
template <class F> DYNVO_INLINE F max(F a, F b) { return a > b ? a : b; }
// NaN gives `low`, so a clamped coordinate is always safe to index with.
template <class F> DYNVO_INLINE F clamp(F x, float low, float high) {
  return min(max(x, splat<F>(low)), splat<F>(high));
}

template <class F> struct Point {
  F x, y, z;
};
template <class F> DYNVO_INLINE F square_length(const Point<F>& p) { return p.x * p.x + p.y * p.y + p.z * p.z; }
struct Intrinsics {
  float fx, fy, cx, cy;
};
constexpr float kMinDepth = 1e-3f;  // of a projected point

DYNVO_INLINE Intrinsics intrinsics_of(const float* all, int batch) {
  return {all[4 * batch], all[4 * batch + 1], all[4 * batch + 2], all[4 * batch + 3]};
}

template <class F> DYNVO_INLINE Point<F> point_at(F u, F v, F depth, const Intrinsics& k) {
  return {(u - k.cx) * (1 / k.fx) * depth, (v - k.cy) * (1 / k.fy) * depth, depth};
}

template <class F> struct Motion {
  F m[3][4];  // [R | t]

  // From [tx ty tz qx qy qz qw].
  static DYNVO_INLINE Motion from_pose(const F* p) {
    const F x = p[3], y = p[4], z = p[5], w = p[6];
    return {{{1 - 2 * (y * y + z * z), 2 * (x * y - z * w), 2 * (x * z + y * w), p[0]},
             {2 * (x * y + z * w), 1 - 2 * (x * x + z * z), 2 * (y * z - x * w), p[1]},
             {2 * (x * z - y * w), 2 * (y * z + x * w), 1 - 2 * (x * x + y * y), p[2]}}};
  }

  template <class P> DYNVO_INLINE auto operator()(const Point<P>& p) const {
    return Point<decltype(F{} * P{})>{m[0][0] * p.x + m[0][1] * p.y + m[0][2] * p.z + m[0][3],
                                      m[1][0] * p.x + m[1][1] * p.y + m[1][2] * p.z + m[1][3],
                                      m[2][0] * p.x + m[2][1] * p.y + m[2][2] * p.z + m[2][3]};
  }
};

// (X, Y, 1) / Z of a point.
template <class F> struct Ray {
  F d, x, y;

  Ray() = default;
  DYNVO_INLINE Ray(const Point<F>& p, float nearest) : d(1 / max(p.z, splat<F>(nearest))), x(p.x * d), y(p.y * d) {}

  // The derivative by a twist of a value that has these derivatives by x, y and d.
  DYNVO_INLINE void chain(F by_x, F by_y, F by_d, F* jacobian) const {
    const F along = by_x * x + by_y * y + by_d * d;
    jacobian[0] = by_x * d, jacobian[1] = by_y * d, jacobian[2] = -along * d;
    jacobian[3] = -along * y - by_y, jacobian[4] = along * x + by_x, jacobian[5] = by_y * x - by_x * y;
  }
};

// (u, v, 1/Z) of a point, and the derivative of each by a twist [translation, rotation] from the left.
template <class F> struct Projection {
  F at[3], jacobian[3][6];

  // The official checkpoints were trained with an inexact third row.
  DYNVO_INLINE Projection(const Point<F>& p, const Intrinsics& k, float nearest, bool exact = true)
      : Projection(Ray<F>(p, nearest), k, exact) {}

  DYNVO_INLINE Projection(const Ray<F>& ray, const Intrinsics& k, bool exact) {
    const F x = ray.x, y = ray.y, d = ray.d;
    const F gain = exact ? -d : splat<F>(1), zero{};
    const F rows[3][6] = {{d, zero, -x * d, -x * y, 1 + x * x, -y},
                          {zero, d, -y * d, -1 - y * y, x * y, x},
                          {zero, zero, -d * d, gain * y, -gain * x, zero}};
    at[0] = k.fx * x + k.cx, at[1] = k.fy * y + k.cy, at[2] = d;
    DYNVO_UNROLL
    for (int c = 0; c < 6; ++c)
      jacobian[0][c] = k.fx * rows[0][c], jacobian[1][c] = k.fy * rows[1][c], jacobian[2][c] = rows[2][c];
  }
};

// The entries of each row of that Jacobian that are not always zero, as bits.
constexpr int kAllColumns = 0b111111;
DYNVO_INLINE constexpr int columns_of(int row) { return row == 0 ? 0b111101 : row == 1 ? 0b111110 : 0b011100; }

// Gauss-Newton's H δ = b for one twist; `h` is the lower triangle, row by row.
template <class F> struct Normal {
  F h[21] = {}, b[6] = {};

  static DYNVO_INLINE constexpr int at(int row, int column) { return row * (row + 1) / 2 + column; }

  DYNVO_INLINE void add(const F* jacobian, F weight, F error, int columns) {
    DYNVO_UNROLL
    for (int r = 0; r < 6; ++r) {
      if (!(columns >> r & 1)) continue;
      const F weighted = weight * jacobian[r];
      b[r] += weighted * error;
      DYNVO_UNROLL
      for (int c = 0; c <= r; ++c)
        if (columns >> c & 1) h[at(r, c)] += weighted * jacobian[c];
    }
  }

  // By Cholesky's LDLᵀ; H must be positive definite.
  DYNVO_INLINE void solve(F* x) const {
    F l[21], reciprocal[6];
    DYNVO_UNROLL
    for (int r = 0; r < 6; ++r) {
      F scaled[6];
      x[r] = b[r];
      DYNVO_UNROLL
      for (int c = 0; c <= r; ++c) {
        scaled[c] = h[at(r, c)];
        for (int k = 0; k < c; ++k) scaled[c] -= scaled[k] * l[at(c, k)];
        if (c < r) l[at(r, c)] = scaled[c] * reciprocal[c], x[r] -= l[at(r, c)] * x[c];
      }
      reciprocal[r] = 1 / scaled[r];
    }
    DYNVO_UNROLL
    for (int r = 5; r >= 0; --r) {
      x[r] *= reciprocal[r];
      for (int k = r + 1; k < 6; ++k) x[r] -= l[at(k, r)] * x[k];
    }
  }
};

// ---- One cell's pose, as in sceneflow/se3.py, with the same series at small angles ----

struct Vector {
  float x, y, z;

  DYNVO_INLINE Vector operator+(Vector b) const { return {x + b.x, y + b.y, z + b.z}; }
  DYNVO_INLINE Vector operator*(float s) const { return {x * s, y * s, z * s}; }
  DYNVO_INLINE float dot(Vector b) const { return x * b.x + y * b.y + z * b.z; }
  DYNVO_INLINE Vector cross(Vector b) const { return {y * b.z - z * b.y, z * b.x - x * b.z, x * b.y - y * b.x}; }
  DYNVO_INLINE void write(float* to) const { to[0] = x, to[1] = y, to[2] = z; }
  static DYNVO_INLINE Vector read(const float* from) { return {from[0], from[1], from[2]}; }
};

constexpr float kSeriesBelow = 0.1f;  // a squared angle

// moved = exp(twist) · pose.
DYNVO_INLINE void apply_twist(const float* twist, const float* pose, float* moved) {
  const Vector linear = Vector::read(twist), angular = Vector::read(twist + 3), crossed = angular.cross(linear);
  const float square = angular.dot(angular);
  float sine = 1.f / 2 - square * (1.f / 48 - square / 3840), cosine = 1 - square * (1.f / 8 - square / 384);
  float second = 1.f / 6 - square * (1.f / 120 - square / 5040);
  if (square >= kSeriesBelow) {
    const float angle = sqrtf(square);
    sine = sinf(angle / 2) / angle, cosine = cosf(angle / 2), second = (angle - sinf(angle)) / (square * angle);
  }
  const Vector translation = linear + crossed * (2 * sine * sine) + angular.cross(crossed) * second,
               axis = angular * sine;
  const Vector position = Vector::read(pose), vector = Vector::read(pose + 3), doubled = axis.cross(position) * 2;
  (position + doubled * cosine + axis.cross(doubled) + translation).write(moved);
  (vector * cosine + axis * pose[6] + axis.cross(vector)).write(moved + 3);
  moved[6] = cosine * pose[6] - axis.dot(vector);
}

// The twist whose rotation is at most π.
DYNVO_INLINE void logarithm(const float* pose, float* twist) {
  const Vector translation = Vector::read(pose), vector = Vector::read(pose + 3) * (pose[6] < 0 ? -1.f : 1.f);
  const float square = vector.dot(vector), cosine = abs(pose[6]);
  float first = 2 + square * (1.f / 3 + square * (3.f / 20)), second = 1.f / 12 + square / 180;
  if (square >= kSeriesBelow / 16) {
    const float sine = sqrtf(square), half = atan2f(sine, cosine);
    first = 2 * half / sine, second = (1 - half * cosine / sine) / (4 * half * half);
  }
  const Vector angular = vector * first, crossed = angular.cross(translation);
  (translation + crossed * -0.5f + angular.cross(crossed) * second).write(twist);
  angular.write(twist + 3);
}

// What the field does to cell i of a grid: see sceneflow/induced.py.
DYNVO_INLINE void induce_cell(const float* field, const float* inverse_depth, const float* intrinsics, int i,
                              int height, int width, float* points, float* seen, float* motion) {
  const Intrinsics k = intrinsics_of(intrinsics, i / (height * width));
  const float x = i % width, y = i / width % height;
  const Point<float> point = point_at(x, y, 1 / abs(inverse_depth[i]), k);
  const Projection<float> to(Motion<float>::from_pose(field + 7 * i)(point), k, kMinDepth);
  float twist[6];
  logarithm(field + 7 * i, twist);
  Vector{point.x, point.y, point.z}.write(points + 3 * i);
  Vector::read(to.at).write(seen + 3 * i);
  motion[8 * i] = to.at[0] - x, motion[8 * i + 1] = to.at[1] - y;
  DYNVO_UNROLL
  for (int c = 0; c < 6; ++c) motion[8 * i + 2 + c] = 10 * twist[c];
}

// ---- Dense-SE3: cell i's motion is fitted to its neighbours j ----

constexpr float kNearest = 0.1f, kMaxError = 128, kRelativeDamping = 1e-4f, kDamping = 10;

template <class F> struct Neighbour {
  Point<F> point;
  F target[3], confidence[3];
};

// σ(−distance), of a squared distance between embeddings.
template <class F> DYNVO_INLINE F affinity(F distance) {
  const F e = exponential(-min(distance, splat<F>(30)));
  return e / (1 + e);
}

template <class F> struct Pair {
  Ray<F> ray;          // the Jacobian is quicker to make again than to store
  F error[3], weight;  // weight: the affinity, or 0 where j is left out

  DYNVO_INLINE Pair(const Point<F>& moved, const F* target, F a, const Intrinsics& k) : ray(moved, kNearest) {
    const Projection<F> seen(ray, k, true);
    DYNVO_UNROLL
    for (int r = 0; r < 3; ++r) error[r] = target[r] - seen.at[r];
    weight = max(abs(error[0]), abs(error[1])) <= kMaxError ? a : F{};
    weight = moved.z >= kNearest ? weight : F{};
  }

  // The focal lengths scale each row's weight and error, which is less work than scaling its Jacobian.
  DYNVO_INLINE void add_to(Normal<F>& normal, const F* confidence, const Intrinsics& k, bool exact) const {
    const Projection<F> seen(ray, {1, 1, 0, 0}, exact);
    const float focal[3] = {k.fx, k.fy, 1};
    DYNVO_UNROLL
    for (int r = 0; r < 3; ++r)
      normal.add(seen.jacobian[r], weight * confidence[r] * (focal[r] * focal[r]), error[r] * (1 / focal[r]),
                 columns_of(r));
  }

  // With i's step x and u = H⁻¹ ∂L/∂x: ∂L/∂(row r's whole weight), and ∂L/∂(its error) over that weight.
  DYNVO_INLINE void differentiate(int r, const Projection<F>& seen, const F* x, const F* u, F& by_weight,
                                  F& by_error) const {
    F moved{}, damped{};
    by_error = F{};
    DYNVO_UNROLL
    for (int c = 0; c < 6; ++c) {
      if (!(columns_of(r) >> c & 1)) continue;
      const F ju = seen.jacobian[r][c] * u[c], jx = seen.jacobian[r][c] * x[c];
      by_error += ju, moved += jx, damped += ju * jx;
    }
    by_weight = by_error * (error[r] - moved) - kRelativeDamping * damped;
  }
};

template <class F> DYNVO_INLINE void damp(Normal<F>& normal) {
  DYNVO_UNROLL
  for (int r = 0; r < 6; ++r) {
    F& diagonal = normal.h[Normal<F>::at(r, r)];
    diagonal = (1 + kRelativeDamping) * diagonal + kDamping;
  }
}

// A cell after its solve: the motion it started from, its step x, and u = H⁻¹ ∂L/∂x.
template <class F> struct Solved {
  Motion<F> motion;
  F step[6], adjoint[6];
};

// Adds the gradients that my cell gets from another, as i and as j, so that no two threads write one value.
// Returns ∂L/∂(my embedding) as a multiple of (my embedding − theirs).
template <class F>
DYNVO_INLINE F exchange(const Neighbour<F>& me, const Solved<F>& my, const Neighbour<F>& other, const Solved<F>& their,
                        F a, const Intrinsics& k, bool exact, F* by_target, F* by_confidence) {
  const Pair<F> mine(my.motion(other.point), other.target, a, k);
  const Pair<F> theirs(their.motion(me.point), me.target, a, k);
  const Projection<F> i_see(mine.ray, k, exact), they_see(theirs.ray, k, exact);
  F by_weight, by_error, by_log_affinity{};
  DYNVO_UNROLL
  for (int r = 0; r < 3; ++r) {
    mine.differentiate(r, i_see, my.step, my.adjoint, by_weight, by_error);
    by_log_affinity += mine.weight * other.confidence[r] * by_weight;
    theirs.differentiate(r, they_see, their.step, their.adjoint, by_weight, by_error);
    by_log_affinity += theirs.weight * me.confidence[r] * by_weight;
    by_confidence[r] += theirs.weight * by_weight;
    by_target[r] += theirs.weight * me.confidence[r] * by_error;
  }
  return -2 * (1 - a) * by_log_affinity;
}

// ---- Bilinear samples ----

template <class F, class W> DYNVO_INLINE F bilinear(F top_left, F top_right, F low_left, F low_right, W x, W y) {
  const F top = top_left + x * (top_right - top_left), low = low_left + x * (low_right - low_left);
  return top + y * (low - top);
}

template <class F> struct Square {
  F top_left, top_right, low_left, low_right;

  DYNVO_INLINE F minimum() const { return min(min(top_left, top_right), min(low_left, low_right)); }
  DYNVO_INLINE F maximum() const { return max(max(top_left, top_right), max(low_left, low_right)); }
};

// Where (u, v) falls among an image's pixels. I is int, or the vector of them that matches F.
template <class F, class I> struct Place {
  int width;
  I left, top, index;  // of the square's top left pixel
  F x, y, inside;      // inside: 1 where the position is in the image, else 0

  DYNVO_INLINE Place(F u, F v, int height, int width) : width(width) {
    x = clamp(u, 0, width - 1), y = clamp(v, 0, height - 1);
    inside = abs(x - u) + abs(y - v) == 0 ? splat<F>(1) : F{};
    left = truncate(clamp(x, 0, width - 2)), top = truncate(clamp(y, 0, height - 2));
    x -= to_lanes(left), y -= to_lanes(top), index = top * width + left;
  }

  DYNVO_INLINE F operator()(const Square<F>& c) const {
    return bilinear(c.top_left, c.top_right, c.low_left, c.low_right, x, y);
  }
};

// ---- Correlation lookup: 7×7 samples lie among 8×8 cells ----

namespace lookup {

constexpr int kSide = 7, kWindow = kSide * kSide, kMargin = kSide + 1;

// A level has kMargin zeros on every side. It is batch × rows × channels × columns for CUDA, whose threads read
// neighbouring cells, and has its channels last for the CPU.
struct Window {
  size_t start, channel, column, row;  // where it starts in its level, and the steps from there
  float x, y;                          // bilinear weights

  DYNVO_INLINE Window(size_t rows, size_t channels, size_t columns, int number, int batch, const float* at,
                      bool channels_last = false) {
    const float scale = 1.f / (1 << number), offset = kMargin - kSide / 2;
    const float left = clamp(at[0] * scale + offset, 0, columns - kMargin);
    const float top = clamp(at[1] * scale + offset, 0, rows - kMargin);
    channel = channels_last ? 1 : columns, column = channels_last ? channels : 1, row = columns * channels;
    start = (batch * rows + int(top)) * row + int(left) * column;
    x = left - int(left), y = top - int(top);
  }
};

}  // namespace lookup

// ---- Patch cues: see sceneflow/patches.py ----

namespace patches {

constexpr int kCell = 8, kCentre = 3, kCues = 10;
constexpr float kFloor = 1e-5f;  // the variance of a grey level's noise, with white at 1

// Places among a cell's sums over its pixels. Means and moments are of (gradient x, gradient y, error).
enum Sum { kAll, kSeen, kDepthWeight, kDepthError, kMean, kMoment = kMean + 3, kSums = kMoment + 6 };

// Inverse depths are negative where they are guesses.
template <class F> struct Pixel {
  F inverse_depth, grey, along_x, along_y;
};

struct Image {
  const float *grey, *inverse_depth;
  int height, width;
};

// Where a pixel lands: (u, v, 1/Z). Its point is scaled by its inverse depth, which saves a division.
template <class F>
DYNVO_INLINE Point<F> landing(F u, F v, F inverse_depth, const Motion<float>& motion, const Intrinsics& k) {
  const F d = abs(inverse_depth), x = (u - k.cx) * (1 / k.fx), y = (v - k.cy) * (1 / k.fy);
  F p[3];
  DYNVO_UNROLL
  for (int r = 0; r < 3; ++r) p[r] = motion.m[r][2] + motion.m[r][0] * x + motion.m[r][1] * y + motion.m[r][3] * d;
  const F share = 1 / max(p[2], kMinDepth * d);
  return {k.fx * p[0] * share + k.cx, k.fy * p[1] * share + k.cy, d * share};
}

// What the other frame shows where a pixel lands.
template <class F> struct Found {
  F inside, grey, depth_error, least_inverse_depth;
};

// A Sampler is a Place that can read its `corners`.
template <class Sampler, class F> DYNVO_INLINE Found<F> look_at(const Point<F>& to, const Image& other) {
  const Sampler sample(to.x, to.y, other.height, other.width);
  const Square<F> there = sample.corners(other.inverse_depth);
  return {sample.inside, sample(sample.corners(other.grey)), sample(there) - to.z, there.minimum()};
}

// `centre` is the cell's inverse depth.
template <class F> DYNVO_INLINE void add_pixel(const Pixel<F>& p, float centre, const Found<F>& found, F* sums) {
  const F d = abs(p.inverse_depth), step = (d - centre) * (10 / centre), near = 1 / (1 + step * step);
  const F w = near * found.inside, v[3] = {p.along_x, p.along_y, p.grey - found.grey};
  sums[kAll] += near, sums[kSeen] += w;
  DYNVO_UNROLL
  for (int r = 0; r < 3; ++r) {
    sums[kMean + r] += w * v[r];
    DYNVO_UNROLL
    for (int c = 0; c <= r; ++c) sums[kMoment + Normal<F>::at(r, c)] += w * v[r] * v[c];
  }
  const F error = found.depth_error, alike = d * d / (d * d + 100 * error * error);
  const F weight = min(found.least_inverse_depth, p.inverse_depth) > 0 ? w * alike : F{};
  sums[kDepthWeight] += weight, sums[kDepthError] += weight * error;
}

template <class F> DYNVO_INLINE F level(F variance) { return 0.25f * natural_log(1 + variance / kFloor); }

template <class F> DYNVO_INLINE void write_cues(const F* sums, F* cues) {
  const F share = 1 / (sums[kSeen] + 1e-3f);
  F s[6];  // covariances
  DYNVO_UNROLL
  for (int r = 0; r < 3; ++r) {
    DYNVO_UNROLL
    for (int c = 0; c <= r; ++c) {
      const int m = Normal<float>::at(r, c);
      s[m] = sums[kMoment + m] * share - (sums[kMean + r] * share) * (sums[kMean + c] * share);
    }
  }
  const F damping = kFloor + 0.02f * (s[0] + s[2]), xx = s[0] + damping, yy = s[2] + damping, xy = s[1];
  const F determinant = xx * yy - xy * xy;
  const F du = (yy * s[3] - xy * s[4]) / determinant, dv = (xx * s[4] - xy * s[3]) / determinant;
  cues[0] = clamp(du, -3, 3), cues[1] = clamp(dv, -3, 3);
  cues[2] = sums[kDepthError] / (sums[kDepthWeight] + 1e-3f);
  cues[3] = level(xx), cues[4] = level(yy), cues[5] = xy / sqrt(xx * yy);
  cues[6] = level(s[5]), cues[7] = level(max(s[5] - du * s[3] - dv * s[4], F{}));
  cues[8] = sums[kSeen] / sums[kAll], cues[9] = sums[kDepthWeight] / sums[kAll];
}

}  // namespace patches

}  // namespace dynvo
