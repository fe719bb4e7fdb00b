// A ray caster for generated scenes: textured boxes and ellipsoids, with smooth edges.
#pragma once

#include "../common/lanes.h"

namespace dynvo::raycast {

// One row of the array that scenes/render.py packs. A shape is the unit cube or ball in its own frame.
struct Shape {
  Motion<float> from_camera;  // affine: the scale is in it
  float texels[3];            // along each of its half-axes
  float light[3];             // the way to the light, in its frame
  float dark[3], bright[3];   // the colours of texture values 0 and 1
  float round, texture, left, top, right, bottom;
};
constexpr int kShapeSize = sizeof(Shape) / sizeof(float);
constexpr float kFar = 1e9f;

template <class F> DYNVO_INLINE F direction(const Shape& s, int axis, F x, F y) {
  const float* m = s.from_camera.m[axis];
  return m[0] * x + m[1] * y + m[2];
}

// The depth at which the ray (x, y, 1) enters the shape, or kFar.
template <class F> DYNVO_INLINE F hit(const Shape& s, F x, F y) {
  F enter = splat<F>(-kFar), leave = splat<F>(kFar);
  if (s.round) {
    F a{}, b{}, c{};
    for (int axis = 0; axis < 3; ++axis) {
      const F d = direction(s, axis, x, y);
      a += d * d, b += d * s.from_camera.m[axis][3];
    }
    const F middle = -b / a;
    for (int axis = 0; axis < 3; ++axis) {
      const F closest = s.from_camera.m[axis][3] + middle * direction(s, axis, x, y);
      c += closest * closest;
    }
    const F half = sqrt(max(1 - c, F{}) / a);
    enter = middle - half, leave = middle + half;
  } else {
    for (int axis = 0; axis < 3; ++axis) {
      const F inverse = 1 / (direction(s, axis, x, y) + 1e-20f), middle = -s.from_camera.m[axis][3] * inverse;
      enter = max(enter, middle - abs(inverse)), leave = min(leave, middle + abs(inverse));
    }
  }
  return min(leave - enter, enter - 0.05f) > 0 ? enter : splat<F>(kFar);
}

// Each texture is a square of `side` texels that wraps, followed by its halvings.
struct Textures {
  const float* data;
  size_t stride;
  int side, levels;

  float at(int texture, int level, float u, float v) const {
    const int n = side >> level, mask = n - 1;
    const float* image = data + texture * stride + 4 * (side * side - n * n) / 3;
    const float scale = 1.f / (1 << level), x = u * scale - 0.5f, y = v * scale - 0.5f;
    const int left = floorf(x), top = floorf(y);
    const float *upper = image + (top & mask) * n, *lower = image + ((top + 1) & mask) * n;
    const int a = left & mask, b = (left + 1) & mask;
    return bilinear(upper[a], upper[b], lower[a], lower[b], x - left, y - top);
  }
};

// Adds the colour at that point of the ray. `pixel` is a pixel's width at depth 1.
inline void shade(const Shape& s, const Textures& textures, float x, float y, float z, float pixel, float* rgb) {
  float p[3], d[3];
  for (int axis = 0; axis < 3; ++axis)
    d[axis] = direction(s, axis, x, y), p[axis] = s.from_camera.m[axis][3] + z * d[axis];
  int face = abs(p[1]) > abs(p[0]);
  if (abs(p[2]) > abs(p[face])) face = 2;
  const int a = (face + 1) % 3, b = (face + 2) % 3;
  float footprint = 0;  // texels under the pixel, squared
  for (int way = 0; way < 2; ++way) {
    const auto& m = s.from_camera.m;
    const float slide = s.round ? 0 : m[face][way] / d[face];
    const float du = (m[a][way] - slide * d[a]) * s.texels[a], dv = (m[b][way] - slide * d[b]) * s.texels[b];
    footprint += 0.5f * (du * du + dv * dv);
  }
  const float level = clamp(0.5f * log2f(footprint * z * z * pixel * pixel), 0, textures.levels - 1.001f);
  const float u = p[a] * s.texels[a] + 97 * face, v = p[b] * s.texels[b] + s.texels[face];
  const float fine = textures.at(s.texture, level, u, v), coarse = textures.at(s.texture, level + 1, u, v);
  const float value = fine + (level - int(level)) * (coarse - fine);
  const float facing = s.round ? p[0] * s.light[0] + p[1] * s.light[1] + p[2] * s.light[2] : p[face] * s.light[face];
  for (int c = 0; c < 3; ++c) rgb[c] += (0.75f + 0.25f * facing) * (s.dark[c] + value * (s.bright[c] - s.dark[c]));
}

// Depth and the shape's number are those of the pixel's centre. A ray that hits nothing is black, at kFar, of shape −1.
inline void render(In<-1, kShapeSize> packed, In<-1, -1> bank, int side, In<4> intrinsics, Out<-1, -1, 3> image,
                   Out<-1, -1> depth, Array<int32_t, -1, -1> numbers) {
  require_alike(2, image, depth, numbers);
  require(side > 1 && !(side & (side - 1)) && bank.shape(1) == (4 * size_t(side) * side - 1) / 3, "bad textures");
  const Shape* shapes = reinterpret_cast<const Shape*>(packed.data());
  const Textures textures{bank.data(), bank.shape(1), side, __builtin_ctz(side) + 1};
  const int height = depth.shape(0), width = depth.shape(1), count = packed.shape(0);
  for (int n = 0; n < count; ++n)
    require(shapes[n].texture >= 0 && shapes[n].texture < bank.shape(0), "no such texture");
  const Intrinsics k{intrinsics(0), intrinsics(1), intrinsics(2), intrinsics(3)};
  for (int v = 0; v < height; ++v)
    for (int u = 0; u < width; u += kLanes) {
      const Lanes x = (to_lanes(u + lane_numbers()) - k.cx) / k.fx, y = splat<Lanes>((v - k.cy) / k.fy);
      Lanes nearest = splat<Lanes>(kFar);
      Indices which = Indices{} - 1;
      for (int n = 0; n < count; ++n) {
        const Shape& s = shapes[n];
        if (v < s.top || v > s.bottom || u > s.right || u + kLanes < s.left) continue;
        const Lanes z = hit(s, x, y);
        which = z < nearest ? Indices{} + n : which, nearest = min(z, nearest);
      }
      for (int l = 0; l < std::min(kLanes, width - u); ++l) depth(v, u + l) = nearest[l], numbers(v, u + l) = which[l];
    }
  for (int v = 0; v < height; ++v)
    for (int u = 0; u < width; ++u) {
      const int own = numbers(v, u);
      int other = own;
      for (int n : {numbers(std::max(v - 1, 0), u), numbers(std::min(v + 1, height - 1), u),
                    numbers(v, std::max(u - 1, 0)), numbers(v, std::min(u + 1, width - 1))})
        if (n != own) other = n;
      const float x = (u - k.cx) / k.fx, y = (v - k.cy) / k.fy;
      float* rgb = &image(v, u, 0);
      std::fill_n(rgb, 3, 0.f);
      if (own < 0) continue;
      shade(shapes[own], textures, x, y, depth(v, u), 1 / k.fx, rgb);
      if (other == own || other < 0) continue;
      // On an edge, 16 rays say how much of the pixel the other shape covers.
      int covered = 0;
      float at[3], theirs[3] = {};
      for (int first = 0; first < 16; first += kLanes) {
        const Indices n = first + lane_numbers();
        const Lanes xs = x + (to_lanes(n) - 7.5f) / (16 * k.fx), ys = y + (to_lanes(n * 7 % 16) - 7.5f) / (16 * k.fy);
        const Lanes z = hit(shapes[other], xs, ys), own_z = hit(shapes[own], xs, ys);
        for (int l = 0; l < kLanes; ++l)
          if (z[l] < own_z[l]) ++covered, at[0] = xs[l], at[1] = ys[l], at[2] = z[l];
      }
      if (!covered) continue;
      shade(shapes[other], textures, at[0], at[1], at[2], 1 / k.fx, theirs);
      for (int c = 0; c < 3; ++c) rgb[c] += covered / 16.f * (theirs[c] - rgb[c]);
    }
}

}  // namespace dynvo::raycast
