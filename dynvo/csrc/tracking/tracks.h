// The tracks as the kernels of association see them. See `Expected` in objects/expected.py.
#pragma once

#include "cues.h"

namespace dynvo::tracks {

// A row of the table. Places and velocities are in this camera's frame, and are where the track should be by now.
struct Track {
  Motion<float> to_previous, to_box;  // its own motion; and into its box's axes, about the centre
  Vector half, middle, velocity, drift;
  float gone, cells, frames, confidence, id, is_established;  // `gone` is seconds since it was seen

  Vector in_box(Vector point) const {
    const Point<float> at = to_box(Point<float>{point.x, point.y, point.z});
    return {at.x, at.y, at.z};
  }
  float width() const { return 2 * std::max(half.x, half.z); }
};
constexpr int kWidth = sizeof(Track) / sizeof(float), kColours = 54;
using Table = In<-1, kWidth>;
using Colours = In<-1, kColours>;

inline std::vector<Track> read(const Table& table) {
  std::vector<Track> all(table.shape(0));
  std::copy_n(table.data(), table.size(), reinterpret_cast<float*>(all.data()));
  return all;
}

inline float length(Vector v) { return std::sqrt(v.dot(v)); }
inline Vector operator-(Vector a, Vector b) { return a + b * -1; }

// What the sensor resolves at a point. Along the ray it is far less than across it.
struct Sight {
  Vector ray;
  float pixel, depth_sigma;  // metres

  Sight(const View& view, Vector point)
      : ray(point * (1 / length(point))),
        pixel(point.z / view.k.fx),
        depth_sigma((view.noise * point.z + 0.015f) * point.z) {}
  float along(Vector v) const { return v.dot(ray); }
  float across(Vector v) const { return length(v - ray * along(v)); }
};

// Appends values to rows of features.
struct Cursor {
  float* next;
  template <class... T> void operator()(T... values) { ((*next++ = values), ...); }

  // The asinh of all that were appended.
  void squash_from(float* first) const {
    for_each_span(next - first, [&](auto span) { span.store(first, 2 * cues::squashed(span.load(first))); });
  }
};

// Each cell's bin: 6 levels of brightness, by 3 of red's share and 3 of blue's. `sources` has each working pixel's
// pixel in `image`.
inline void bin_colours(const View& view, Array<const uint8_t, -1, -1> image, Array<const int32_t, -1, -1> sources,
                        NewNumbers bins) {
  view.require_cells(0, bins), require_alike(2, view.grey, sources);
  const int step = image.shape(1) >= 3;
  for (int i = 0; i < view.count; ++i) {
    const size_t pixel = sources(int(view.cells(1, i)), int(view.cells(0, i)));
    const uint8_t* rgb = &image(std::min(pixel, image.shape(0) - 1), 0);
    const float red = rgb[0] + 8, blue = rgb[2 * step] + 8, brightness = red + rgb[step] + 8 + blue;
    const auto hue = [&](float part) { return int(clamp(16 * part / brightness - (16.f / 3 - 1.5f), 0, 2)); };
    bins(i) = int(std::sqrt(brightness / 790) * 6) * 9 + 3 * hue(red) + hue(blue);
  }
}

}  // namespace dynvo::tracks
