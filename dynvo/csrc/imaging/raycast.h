// A ray caster for generated scenes: textured boxes and ellipsoids, with smooth edges.
#pragma once

#include "../common/lanes.h"

namespace dynvo::raycast {

// One row of the array that scenes/scene.py packs. A shape is the unit cube or ball in its own frame.
struct Shape {
  Motion<float> from_camera;  // affine: the scale is in it
  float texels[3];            // along each of its half-axes
  float light[3];             // the way to a soft light, in its frame
  float dark[3], bright[3];   // the colours of texture values 0 and 1
  float round, texture;
  float gloss, patches;  // shares of a reflection, and of the same texture at a larger scale
  float left, top, right, bottom;
};

// What all shapes share. Directions are in the camera's frame.
struct Light {
  float sun[3], across[2][3];  // the way to the sun, and two axes at right angles to it
  float shadow;                // the share of the light that a shadow takes away
  float axes[3][3];            // the scene's, to which reflections are fixed
  float reflected;             // the texture that they show
};

// A shape's number, and the bounds of its shadow along the axes across the sun.
struct Caster {
  float shape, low[2], high[2];
};

template <class T> constexpr int kFloats = sizeof(T) / sizeof(float);
constexpr float kFar = 1e9f;

template <class F> DYNVO_INLINE F dot(const float* a, const F* b) { return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]; }

struct Crossing {
  Lanes enter, leave;  // a ray that misses leaves no later than it enters
};

// Of the rays `from` + t `way`, in the shape's frame.
DYNVO_INLINE Crossing cross(const Shape& s, const Lanes* from, const Lanes* way) {
  Lanes enter = splat<Lanes>(-kFar), leave = splat<Lanes>(kFar);
  if (s.round) {
    Lanes a{}, b{}, c{};
    for (int axis = 0; axis < 3; ++axis) a += way[axis] * way[axis], b += way[axis] * from[axis];
    const Lanes middle = -b / a;
    for (int axis = 0; axis < 3; ++axis) {
      const Lanes closest = from[axis] + middle * way[axis];
      c += closest * closest;
    }
    const Lanes half = sqrt(max(1 - c, Lanes{}) / a);
    return {middle - half, middle + half};
  }
  for (int axis = 0; axis < 3; ++axis) {
    const Lanes inverse = 1 / (way[axis] + 1e-20f), middle = -from[axis] * inverse;
    enter = max(enter, middle - abs(inverse)), leave = min(leave, middle + abs(inverse));
  }
  return {enter, leave};
}

// The depth at which the ray (x, y, 1) enters the shape, or kFar.
DYNVO_INLINE Lanes hit(const Shape& s, Lanes x, Lanes y) {
  Lanes from[3], way[3];
  for (int axis = 0; axis < 3; ++axis) {
    const float* m = s.from_camera.m[axis];
    from[axis] = splat<Lanes>(m[3]), way[axis] = m[0] * x + m[1] * y + m[2];
  }
  const auto [enter, leave] = cross(s, from, way);
  return min(leave - enter, enter - 0.05f) > 0 ? enter : splat<Lanes>(kFar);
}

// Each texture is a square of `side` texels that wraps, followed by its halvings.
struct Textures {
  const float* data;
  size_t stride;
  int side, levels;

  Lanes of_level(int texture, Indices level, Lanes u, Lanes v) const {
    const Indices n = side >> level, mask = n - 1, start = 4 * (side * side - n * n) / 3;
    const Lanes scale = to_lanes(n) / float(side), x = u * scale - 0.5f, y = v * scale - 0.5f;
    const auto floor = [](Lanes value) { return truncate(value) + (value < to_lanes(truncate(value))); };
    const Indices left = floor(x), top = floor(y);
    const auto at = [&](int across, int down) {
      return gather(data + texture * stride, start + ((top + down) & mask) * n + ((left + across) & mask));
    };
    return bilinear(at(0, 0), at(1, 0), at(0, 1), at(1, 1), x - to_lanes(left), y - to_lanes(top));
  }

  // Trilinear filtering.
  Lanes at(int texture, Lanes level, Lanes u, Lanes v) const {
    level = clamp(level, 0, levels - 1.001f);
    const Indices whole = truncate(level);
    const Lanes fine = of_level(texture, whole, u, v), coarse = of_level(texture, whole + 1, u, v);
    return fine + (level - to_lanes(whole)) * (coarse - fine);
  }
};

struct Shader {
  const Shape* shapes;
  Textures textures;
  const Light& light;
  const Caster *casters, *casters_end;
  float pixel;  // its width at depth 1

  // The colours of points on a shape, at depth z of the rays (x, y, 1).
  void shade(int number, Lanes x, Lanes y, Lanes z, Lanes* rgb) const {
    const Shape& s = shapes[number];
    const auto& m = s.from_camera.m;
    Lanes p[3], d[3];
    for (int axis = 0; axis < 3; ++axis)
      d[axis] = m[axis][0] * x + m[axis][1] * y + m[axis][2], p[axis] = m[axis][3] + z * d[axis];
    const Indices face = abs(p[2]) > max(abs(p[0]), abs(p[1])) ? 2 + Indices{} : -(abs(p[1]) > abs(p[0]));
    // Of three values, that of the face's axis, or of the axis so many after it.
    const auto on = [&](const auto* values, int after, int step = 1) {
      const auto value = [&](int axis) { return values[(axis + after) % 3 * step] + Lanes{}; };
      return face == 0 ? value(0) : face == 1 ? value(1) : value(2);
    };
    Lanes footprint{};  // texels under the pixel, squared
    for (int way = 0; way < 2; ++way) {
      const float* column = &m[0][0] + way;
      const Lanes slide = s.round ? Lanes{} : on(column, 0, 4) / on(d, 0);
      for (int after : {1, 2}) {
        const Lanes texels = (on(column, after, 4) - slide * on(d, after)) * on(s.texels, after);
        footprint += 0.5f * texels * texels;
      }
    }
    const Lanes level = 0.72134752f * natural_log(footprint * z * z * pixel * pixel + 1e-9f);
    const Lanes u = on(p, 1) * on(s.texels, 1) + 97 * to_lanes(face), v = on(p, 2) * on(s.texels, 2) + on(s.texels, 0);
    Lanes value = textures.at(s.texture, level, u, v);
    if (s.patches) value += s.patches * (textures.at(s.texture, level - 2.8f, v / 7, u / 7) - value);

    Lanes normal[3];  // in the shape's frame
    for (int axis = 0; axis < 3; ++axis) normal[axis] = s.round ? p[axis] : face == axis ? p[axis] : Lanes{};
    const Lanes point[] = {x * z, y * z, z};
    Lanes brightness = 0.75f + 0.25f * dot(s.light, normal);
    if (light.shadow) brightness *= 1 - light.shadow * (1 - sunlight(number, point, normal));
    for (int c = 0; c < 3; ++c) rgb[c] = brightness * (s.dark[c] + value * (s.bright[c] - s.dark[c]));
    if (!s.gloss) return;
    for (int axis = 0; axis < 3; ++axis) normal[axis] += 0.15f * p[axis];  // panels bulge
    const Lanes mirrored = reflection(s, point, normal);
    for (int c = 0; c < 3; ++c) rgb[c] += s.gloss * (mirrored - rgb[c]);
  }

 private:
  static void unit_normal_in_camera(const Shape& s, const Lanes* normal, Lanes* to) {
    const auto& m = s.from_camera.m;
    for (int axis = 0; axis < 3; ++axis)
      to[axis] = m[0][axis] * normal[0] + m[1][axis] * normal[1] + m[2][axis] * normal[2];
    const Lanes scale = 1 / sqrt(to[0] * to[0] + to[1] * to[1] + to[2] * to[2]);
    for (int axis = 0; axis < 3; ++axis) to[axis] *= scale;
  }

  // From 0 to 1. A shadow deepens with the length of the ray in its caster, which gives it a soft edge.
  Lanes sunlight(int number, const Lanes* point, const Lanes* normal) const {
    Lanes n[3];
    unit_normal_in_camera(shapes[number], normal, n);
    Lanes lit = clamp(3 * dot(light.sun, n), 0, 1);
    float low[2] = {kFar, kFar}, high[2] = {-kFar, -kFar};
    for (int axis = 0; axis < 2; ++axis) {
      const Lanes places = dot(light.across[axis], point);
      for (int l = 0; l < kLanes; ++l) low[axis] = min(low[axis], places[l]), high[axis] = max(high[axis], places[l]);
    }
    for (const Caster* c = casters; c < casters_end; ++c) {
      if ((c->low[0] > high[0]) | (c->high[0] < low[0]) | (c->low[1] > high[1]) | (c->high[1] < low[1])) continue;
      if (c->shape == number) continue;
      const Shape& s = shapes[int(c->shape)];
      Lanes from[3], way[3];
      for (int axis = 0; axis < 3; ++axis) {
        const float* m = s.from_camera.m[axis];
        from[axis] = dot(m, point) + m[3], way[axis] = splat<Lanes>(dot(m, light.sun));
      }
      const auto [enter, leave] = cross(s, from, way);
      lit *= clamp(1 - (leave - max(enter, Lanes{})) / (0.03f + 0.03f * abs(enter)), 0, 1);
    }
    return lit;
  }

  // The brightness of a far surrounding, where the mirrored ray meets it.
  Lanes reflection(const Shape& s, const Lanes* point, const Lanes* normal) const {
    Lanes n[3], ray[3];
    unit_normal_in_camera(s, normal, n);
    const Lanes along = point[0] * n[0] + point[1] * n[1] + point[2] * n[2];
    for (int axis = 0; axis < 3; ++axis) ray[axis] = point[axis] - 2 * along * n[axis];
    const Lanes length = sqrt(ray[0] * ray[0] + ray[1] * ray[1] + ray[2] * ray[2]);
    const Lanes scale = (s.round ? 0.1f : 0.6f) * textures.side / (length + abs(dot(light.axes[2], ray)));
    const Lanes u = dot(light.axes[0], ray) * scale, v = dot(light.axes[1], ray) * scale;
    return 1.2f * textures.of_level(light.reflected, Indices{} + 1, u, v);
  }
};

// A ray that meets a shape, and its share of a pixel.
struct Hit {
  float x, y, z, share;
  int pixel;
};

// Depth and the shape's number are those of the pixel's centre. A ray that hits nothing is black, at kFar, of shape −1.
inline void render(In<-1, kFloats<Shape>> packed, In<kFloats<Light>> lighting, In<-1, kFloats<Caster>> casting,
                   In<-1, -1> bank, int side, In<4> intrinsics, Out<-1, -1, 3> image, Out<-1, -1> depth,
                   Array<int32_t, -1, -1> numbers) {
  require_alike(2, image, depth, numbers);
  require(side > 1 && !(side & (side - 1)) && bank.shape(1) == (4 * size_t(side) * side - 1) / 3, "bad textures");
  const Shape* shapes = reinterpret_cast<const Shape*>(packed.data());
  const Light& light = *reinterpret_cast<const Light*>(lighting.data());
  const Caster* casters = reinterpret_cast<const Caster*>(casting.data());
  const int height = depth.shape(0), width = depth.shape(1), count = packed.shape(0);
  const auto is_texture = [&](float number) { return number >= 0 && number < bank.shape(0); };
  for (int n = 0; n < count; ++n)
    require(is_texture(shapes[n].texture) && is_texture(light.reflected), "no such texture");
  for (size_t n = 0; n < casting.shape(0); ++n)
    require(casters[n].shape >= 0 && casters[n].shape < count, "no such shape");
  const Intrinsics k{intrinsics(0), intrinsics(1), intrinsics(2), intrinsics(3)};
  std::vector<int> in_row;
  for (int v = 0; v < height; ++v) {
    in_row.clear();
    for (int n = 0; n < count; ++n)
      if (v >= shapes[n].top && v <= shapes[n].bottom && shapes[n].right >= 0 && shapes[n].left < width)
        in_row.push_back(n);
    for (int u = 0; u < width; u += kLanes) {
      const Lanes x = (to_lanes(u + lane_numbers()) - k.cx) / k.fx, y = splat<Lanes>((v - k.cy) / k.fy);
      Lanes nearest = splat<Lanes>(kFar);
      Indices which = Indices{} - 1;
      for (int n : in_row) {
        const Shape& s = shapes[n];
        if (u > s.right || u + kLanes < s.left) continue;
        const Lanes z = hit(s, x, y);
        which = z < nearest ? Indices{} + n : which, nearest = min(z, nearest);
      }
      for (int l = 0; l < std::min(kLanes, width - u); ++l) depth(v, u + l) = nearest[l], numbers(v, u + l) = which[l];
    }
  }

  // Hits wait until their shape has enough to fill the lanes.
  const Textures textures{bank.data(), bank.shape(1), side, __builtin_ctz(side) + 1};
  const Shader shader{shapes, textures, light, casters, casters + casting.shape(0), 1 / k.fx};
  std::vector<Hit> waiting(count * kLanes);
  std::vector<int> counts(count);
  const auto shade = [&](int number) {
    const Hit* hits = &waiting[number * kLanes];
    Lanes x{}, y{}, z{}, rgb[3];
    for (int l = 0; l < kLanes; ++l) {
      const Hit& h = hits[std::min(l, counts[number] - 1)];
      x[l] = h.x, y[l] = h.y, z[l] = h.z;
    }
    shader.shade(number, x, y, z, rgb);
    for (int l = 0; l < counts[number]; ++l)
      for (int c = 0; c < 3; ++c) image.data()[3 * hits[l].pixel + c] += hits[l].share * rgb[c][l];
    counts[number] = 0;
  };
  const auto add = [&](int number, Hit h) {
    waiting[number * kLanes + counts[number]++] = h;
    if (counts[number] == kLanes) shade(number);
  };
  std::fill_n(image.data(), image.size(), 0.f);
  for (int v = 0; v < height; ++v)
    for (int u = 0; u < width; ++u) {
      const int own = numbers(v, u);
      int other = own;
      for (int n : {numbers(std::max(v - 1, 0), u), numbers(std::min(v + 1, height - 1), u),
                    numbers(v, std::max(u - 1, 0)), numbers(v, std::min(u + 1, width - 1))})
        if (n != own) other = n;
      const float x = (u - k.cx) / k.fx, y = (v - k.cy) / k.fy;
      if (own < 0) continue;
      // On an edge, 16 rays say how much of the pixel the other shape covers.
      Hit theirs{0, 0, 0, 0, v * width + u};
      for (int first = 0; first < 16 && other != own && other >= 0; first += kLanes) {
        const Indices n = first + lane_numbers();
        const Lanes xs = x + (to_lanes(n) - 7.5f) / (16 * k.fx), ys = y + (to_lanes(n * 7 % 16) - 7.5f) / (16 * k.fy);
        const Lanes z = hit(shapes[other], xs, ys), own_z = hit(shapes[own], xs, ys);
        for (int l = 0; l < kLanes; ++l)
          if (z[l] < own_z[l]) theirs = {xs[l], ys[l], z[l], theirs.share + 1 / 16.f, theirs.pixel};
      }
      add(own, {x, y, depth(v, u), 1 - theirs.share, theirs.pixel});
      if (theirs.share) add(other, theirs);
    }
  for (int n = 0; n < count; ++n)
    if (counts[n]) shade(n);
}

}  // namespace dynvo::raycast
