// From the cells' tracks to the pixels', at the working size and then at the caller's. See objects/masks.py.
#pragma once

#include "view.h"

namespace dynvo::masks {

constexpr int kUnknown = -2;
using Pixels = Array<const int32_t, -1, -1>;

// A hole in a row of depths keeps its tracks only between two pixels of one track. Others are a depth sensor's
// shadows, or what is too near, far or dark for it.
inline void label_holes(const float* inverse_depth, int32_t* tracks, int width) {
  for (int x = 0; x < width; ++x) {
    while (x + kLanes < width && !any_negative(load(inverse_depth + x) <= 0)) x += kLanes;
    if (inverse_depth[x] > 0) continue;
    const int first = x;
    while (x < width && inverse_depth[x] <= 0) ++x;
    if (first == 0 || x == width || tracks[first - 1] != tracks[x] || tracks[x] == kNone)
      for (int n = first; n < x; ++n) tracks[n] = tracks[n] == kNone ? kNone : kUnknown;
  }
}

// At a track's border, a pixel goes to the cell nearby that is most like it: in place, inverse depth, brightness
// and height. Height tells a foot from the floor, which has the same depth. `ground` is as in `find_ground`.
inline void label_pixels(const View& view, Numbers tracks, std::array<float, 3> ground, Array<int32_t, -1, -1> pixels,
                         int threads) {
  require_alike(2, view.grey, pixels);
  view.require_cells(0, tracks);
  std::vector<char> mixed(view.count);  // whether a neighbour is of another track
  for (int row = 0, i = 0; row < view.rows; ++row)
    for (int column = 0; column < view.columns; ++column, ++i)
      for (int n = 0; n < 8 && tracks(i) != kNone; ++n)
        if (const int j = view.neighbour(row, column, n); tracks(j) != tracks(i)) mixed[i] = mixed[j] = true;
  const float per_height = std::hypot(ground[0], ground[1], ground[2]);
  const float by_u = ground[0] / view.k.fx, by_v = ground[1] / view.k.fy;
  const float at_corner = ground[2] - by_u * view.k.cx - by_v * view.k.cy;
  // From 0 on the ground to 1 where a point is plainly above it.
  const auto lift = [&](auto u, auto v, auto d) {
    const auto above = d - (by_u * u + by_v * v + at_corner);
    return per_height > 0 ? clamp(above / (1.5f * view.noise + 0.05f * d), 0, 1) : decltype(d){};
  };
  struct Centre {
    float x, y, inverse_depth, per_edge, height, grey, doubt;
    int track;
  };
  constexpr int kParts = kCell * kCell / kLanes, kAcross = kCell / kPatchWidth;
  parallel_for(view.rows, threads, [&](int row) {
    bool any = false;
    for (int column = 0, cell = row * view.columns; column < view.columns; ++column, ++cell) {
      any |= mixed[cell] | (tracks(cell) != kNone);
      if (!mixed[cell]) {
        for (int y = 0; y < kCell; ++y) std::fill_n(&pixels(row * kCell + y, column * kCell), kCell, tracks(cell));
        continue;
      }
      Centre centres[9];
      for (int n = 0; n < 9; ++n) {
        const int j = n ? view.neighbour(row, column, n - 1) : cell;
        const float x = view.cells(0, j), y = view.cells(1, j), d = view.cells(2, j);
        centres[n] = {x + 0.25f,
                      y + 0.25f,
                      d,
                      2 / depth_edge(view.noise, d),
                      lift(x, y, d),
                      view.grey(int(y), int(x)),
                      1.5f * !view.measured(j),
                      int(tracks(j))};
      }
      for (int part = 0; part < kParts; ++part) {
        const int left = column * kCell + part % kAcross * kPatchWidth, top = row * kCell + part / kAcross * 2;
        const Lanes u = to_lanes(left + lane_numbers() % kPatchWidth), v = to_lanes(top + lane_numbers() / kPatchWidth);
        const Lanes given = two_rows(&view.inverse_depth(top, left), view.width), d = abs(given);
        const Lanes grey = two_rows(&view.grey(top, left), view.width), height = lift(u, v, d);
        const Lanes by_depth = given > 0 ? splat<Lanes>(1) : splat<Lanes>(0.1f);  // a hole's depth is a guess
        Lanes least = splat<Lanes>(INFINITY);
        Indices best{};
        for (const Centre& c : centres) {
          const Lanes apart = (d - c.inverse_depth) * c.per_edge, raised = height - c.height;
          const Lanes place = ((u - c.x) * (u - c.x) + (v - c.y) * (v - c.y)) * (1.f / (kCell * kCell));
          const Lanes cost = place +
                             by_depth * (min(apart * apart, 4 + 2 * abs(apart)) + 2 * raised * raised + c.doubt) +
                             min(5 * abs(grey - c.grey), splat<Lanes>(0.8f));
          best = cost < least ? Indices{} + c.track : best, least = min(cost, least);
        }
        store_two_rows(&pixels(top, left), view.width, best);
      }
    }
    for (int y = row * kCell; any && y < (row + 1) * kCell; ++y)
      label_holes(&view.inverse_depth(y, 0), &pixels(y, 0), view.width);
  });
}

// For each pixel, how many from it rightwards, up to kLeap, have one track in their row and the rows beside it.
constexpr int kLeap = 24;  // over more, a lens could bend a row of the caller's out of those three
inline void measure_calm(const Pixels& pixels, uint8_t* calm, int threads) {
  const int height = pixels.shape(0), width = pixels.shape(1);
  parallel_for(height, threads, [&](int y) {
    const int32_t *own = &pixels(y, 0), *above = own - width * (y > 0), *below = own + width * (y + 1 < height);
    using Bytes = Pack<uint8_t, 4 * kLanes>;
    uint8_t* __restrict line = scratch<uint8_t, 1>(width + 2 * sizeof(Bytes) + kLeap);
    for (int x = 1; x < width - 1; ++x)
      line[x] = kLeap * ((own[x] == own[x - 1]) & (own[x] == own[x + 1]) & (own[x] == above[x]) & (own[x] == below[x]));
    line[0] = line[1], std::fill_n(line + width - 1, sizeof(Bytes) + kLeap, line[width - 2]);
    for (uint8_t step = 1; step < kLeap; step *= 2)  // a distance transform by doubling, which takes whole vectors
      for (int x = 0; x < width; x += sizeof(Bytes))
        store(line + x, min(load<Bytes>(line + x), load<Bytes>(line + x + step) + step));
    std::copy_n(line, width, calm + size_t(y) * width);
  });
}

// Which of the tracks round a working pixel has the pixels that are most like this brightness.
inline int vote(const View& view, const int32_t* tracks, int source, float grey) {
  if (source <= view.width || source + 1 >= (view.height - 1) * view.width) return tracks[source];
  const int own = tracks[source];
  int other = own;
  float lead = 0;
  DYNVO_UNROLL
  for (int n = 0; n < 9; ++n) {
    const int at = source + (n / 3 - 1) * view.width + n % 3 - 1;
    const float apart = 20 * (view.grey.data()[at] - grey), weight = (n == 4 ? 2 : 1) / (1 + apart * apart);
    lead += tracks[at] == own ? weight : -weight, other = tracks[at] == own ? other : tracks[at];
  }
  return lead < 0 ? other : own;
}

// Run-length encodes the tracks on the caller's image, as lengths and tracks, and counts the runs. `sources` has
// each of its pixels' working pixel. At a border, a joint bilateral filter follows the edges of `image`, if given.
inline void encode(const View& view, Pixels pixels, Pixels sources, Array<const uint8_t, -1, -1, -1> image,
                   Array<int32_t, -1, 2> out, Array<int64_t, 1> count, int threads) {
  require_alike(2, view.grey, pixels);
  require(out.shape(0) >= sources.size(), "there is no room for the runs");
  if (image.is_valid()) require_alike(2, image, sources);
  const int height = sources.shape(0), width = sources.shape(1), channels = image.is_valid() ? image.shape(2) : 0;
  const int factor = width / view.width, last = pixels.size() - 1;
  uint8_t* calm = scratch<uint8_t>(pixels.size());
  measure_calm(pixels, calm, threads);
  const auto add = [](std::vector<int32_t>& runs, int length, int track) {
    if (!runs.empty() && runs.back() == track) runs.end()[-2] += length;
    else runs.push_back(length), runs.push_back(track);
  };
  std::array<std::vector<int32_t>, 8> bands;
  parallel_for(8, threads, [&](int band) {
    std::vector<int32_t> runs;  // apart from the others, with which it would share a cache line
    for (int y = height * band / 8; y < height * (band + 1) / 8; ++y)
      for (int x = 0, length; x < width; x += length) {
        const int source = std::clamp(sources(y, x), 0, last), below = std::min(y + 2, height - 1);
        __builtin_prefetch(&sources(below, x));  // each step waits for the last, and these are seldom in the cache
        int track = pixels.data()[source];
        length = std::clamp(calm[source] * factor * 7 / 8, 1, width - x);
        if (channels && !calm[source]) {
          const uint8_t* rgb = &image(y, x, 0);
          const float grey = channels < 3 ? *rgb : 0.299f * rgb[0] + 0.587f * rgb[1] + 0.114f * rgb[2];
          __builtin_prefetch(&image(below, x, 0));
          track = vote(view, pixels.data(), source, grey / 255);
        }
        add(runs, length, track);
      }
    bands[band] = std::move(runs);
  });
  std::vector<int32_t> runs;
  for (const auto& band : bands)
    for (size_t n = 0; n < band.size(); n += 2) add(runs, band[n], band[n + 1]);
  std::copy(runs.begin(), runs.end(), out.data());
  count(0) = runs.size() / 2;
}

}  // namespace dynvo::masks
