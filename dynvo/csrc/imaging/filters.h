// From a camera's images to those that tracking works on. See lens.py, sceneflow/frames.py and frame.py.
//
// OpenCV has these, but on threads of its own, which contend with the kernels' for the cores.
#pragma once

#include "../common/sampling.h"

namespace dynvo::filters {

using Picture = Array<const uint8_t, -1, -1, -1>;
using NewPicture = Array<uint8_t, -1, -1, -1>;

// Adds BT.601's grey, in halves of a level.
inline void add_grey(const uint8_t* __restrict rgb, int count, int32_t* __restrict sums) {
  int x = 0;
  for (; x + kLanes + 2 <= count; x += kLanes) {  // the last load takes four bytes more
    const auto quads = joined([&](int quad) { return load<Pack<int32_t, 4>>(rgb + 3 * x + 12 * quad); });
    using Bytes = Pack<uint8_t, 4 * kLanes>;
    using Shorts = Pack<uint16_t, 2 * kLanes>;
    const auto spread = [](int l) { return l / 16 * 16 + l % 16 / 4 * 3 + l % 4; };
    const Shorts pixels = (Shorts)shuffled<4 * kLanes>((Bytes)quads, (Bytes)quads, spread);
    const Indices halves =
        (Indices)((pixels & 255) * (Shorts)(Indices{} + (77 | 29 << 16)) + (pixels >> 8) * (Shorts)(Indices{} + 150));
    store(sums + x, load<Indices>(sums + x) + (((halves & 0xffff) + (halves >> 16) + 64) >> 7));
  }
  for (; x < count; ++x) sums[x] += (77 * rgb[3 * x] + 150 * rgb[3 * x + 1] + 29 * rgb[3 * x + 2] + 64) >> 7;
}

inline void add_doubled(const uint8_t* __restrict from, int count, int32_t* __restrict sums) {
  for (int x = 0; x < count; ++x) sums[x] += 2 * from[x];
}

// From sums down columns of halves of a level. The last two are numbers, or constants for speed.
template <class Side, class Channels>
void mean_across(const int32_t* __restrict sums, int width, uint8_t* __restrict to, Side side, Channels channels) {
  const float share = 0.5f / side / side;
  for (int x = 0; x < width; ++x)
    for (int c = 0; c < channels; ++c) {
      float total = 0;
      for (int n = 0; n < side; ++n) total += sums[(x * side + n) * channels + c];
      to[x * channels + c] = int(total * share + 0.5f);
    }
}

// The commonest case of `shrink`, in 16 bits.
inline void halve_grey(const uint8_t* __restrict top, const uint8_t* __restrict low, int width,
                       uint8_t* __restrict to) {
  for (int x = 0; x < width; ++x) to[x] = uint16_t(top[2 * x] + top[2 * x + 1] + low[2 * x] + low[2 * x + 1] + 2) >> 2;
}

// The mean of each square of `side`. RGB becomes grey if `small` has one channel.
inline void shrink(Picture image, int side, NewPicture small, int threads) {
  const int rows = small.shape(0), width = small.shape(1), channels = small.shape(2), wide = width * channels * side;
  const bool greyed = image.shape(2) == 3 && channels == 1;
  require(side > 0 && side < 4096 && size_t(rows * side) <= image.shape(0) && small.shape(1) * side <= image.shape(1) &&
              (greyed || image.shape(2) == size_t(channels)),
          "the images do not fit each other");
  parallel_for(rows, threads, [&](int y) {
    if (y + 2 < rows)
      for (int at = 0; at < side * int(image.shape(1) * image.shape(2)); at += 64)
        __builtin_prefetch(&image((y + 2) * side, 0, 0) + at);
    if (side == 2 && image.shape(2) == 1)
      return halve_grey(&image(2 * y, 0, 0), &image(2 * y + 1, 0, 0), width, &small(y, 0, 0));
    int32_t* sums = scratch<int32_t>(wide);
    std::fill_n(sums, wide, 0);
    for (int r = 0; r < side; ++r) (greyed ? add_grey : add_doubled)(&image(y * side + r, 0, 0), wide, sums);
    const auto across = [&](auto... sizes) { mean_across(sums, width, &small(y, 0, 0), sizes...); };
    if (channels == 1 && side == 1) across(Constant<1>{}, Constant<1>{});
    else if (channels == 1 && side == 2) across(Constant<2>{}, Constant<1>{});
    else if (channels == 1 && side == 4) across(Constant<4>{}, Constant<1>{});
    else across(side, channels);
  });
}

// The image at these positions, x then y; outside it, its nearest pixel. `out` may be the image.
inline void resample(Picture image, In<2, -1, -1> places, NewPicture out, int threads) {
  const int height = image.shape(0), width = image.shape(1), channels = image.shape(2), size = height * width;
  require_alike(3, image, out);
  require(places.size() == size_t(2 * size) && height > 1 && width > 1, "the places do not fit the image");
  uint8_t *plane = scratch<uint8_t>(size), *to = out.data();
  const float* at = places.data();
  for (int c = 0; c < channels; ++c) {
    const uint8_t* from = image.data() + c;
    if (channels == 1) std::copy_n(from, size, plane);
    else
      for (int i = 0; i < size; ++i) plane[i] = from[i * channels];
    parallel_spans(size, threads, [=](auto span) {
      const Sampler place(span.load(at), span.load(at + size), height, width);
      const Span<true> row{place.index[0], kLanes};
      const auto at = [&](int offset) { return to_lanes(row.load(plane + offset)); };
      const Corners corners = any_negative(place.index != row.numbers())
                                  ? corners_at(plane, width, place.index)
                                  : Corners{at(0), at(1), at(width), at(width + 1)};
      const Indices levels = truncate(place(corners) + 0.5f);
      if (channels == 1) span.store(to, levels);
      else
        for (int l = 0; l < span.count; ++l) to[(span.first + l) * channels + c] = levels[l];
    });
  }
}

// For each pixel of `out`, the nearest of a `width` × `height` image, counted row by row. `knots` has its x and y in
// that image on an even grid from corner to corner.
inline void nearest_by_knots(In<2, -1, -1> knots, int width, int height, Array<int32_t, -1, -1> out, int threads) {
  const int rows = knots.shape(1), columns = knots.shape(2);
  require(rows > 1 && columns > 1 && width > 0 && height > 0, "there are too few knots or pixels");
  const auto step = [&](int count, int axis) { return (count - 1.f) / std::max<int>(out.shape(axis) - 1, 1); };
  parallel_for(out.shape(0), threads, [&, down = step(rows, 0), across = step(columns, 1)](int y) {
    for_each_span(out.shape(1), [&](auto span) {
      const Sampler place(across * to_lanes(span.numbers()), splat<Lanes>(down * y), rows, columns);
      const auto nearest = [&](int axis, int size) {
        return truncate(clamp(place(&knots(axis, 0, 0)), 0, size - 1) + 0.5f);
      };
      span.store(&out(y, 0), nearest(1, height) * width + nearest(0, width));
    });
  });
}

// Reciprocals of `values`, or of those at `sources`. What is not above a millionth gives 0.
inline void invert(In<-1> values, Array<const int32_t, -1> sources, Out<-1> out, int threads) {
  require(out.size() == (sources.is_valid() ? sources.size() : values.size()) && values.size() <= INT32_MAX,
          "the arrays' shapes differ");
  const Indices last = Indices{} + int(values.size() - 1);
  parallel_spans(out.size(), threads, [&](auto span) {
    // The caller's depth is seldom in the cache, and the CPU does not foresee the rows that are skipped.
    if (const size_t ahead = span.first + 512; sources.is_valid() && ahead + kLanes <= sources.size())
      for (int l = 0; l < kLanes; l += 8) __builtin_prefetch(values.data() + sources(ahead + l));
    const Lanes value = sources.is_valid() ? gather(values.data(), min(max(span.load(sources.data()), Indices{}), last))
                                           : span.load(values.data());
    span.store(out.data(), value > 1e-6f ? 1 / value : Lanes{});
  });
}

// Mirrored about the first and the last.
inline int reflected(int i, int size) {
  while (unsigned(i) >= unsigned(size)) i = size == 1 ? 0 : i < 0 ? -i : 2 * size - 2 - i;
  return i;
}

// Row y of a separable filter, by spans. `read(row, span)` gives the image; `tap(n)`, the weight n pixels away.
template <int kReach, class Read, class Tap, class Write>
DYNVO_INLINE void filter_row(int y, int height, int width, Read read, Tap tap, Write write) {
  float* line = scratch<float, 1>(width + 3 * kLanes + 2 * kReach) + 2 * kLanes;
  int rows[2 * kReach + 1];
  for (int n = -kReach; n <= kReach; ++n) rows[n + kReach] = reflected(y + n, height);
  const auto total = [&](auto at) {
    Lanes sum = tap(0) * at(0);
    DYNVO_UNROLL
    for (int n = 1; n <= kReach; ++n) sum += tap(n) * (at(-n) + at(n));
    return sum;
  };
  for_each_span(width,
                [&](auto span) { span.store(line, total([&](int n) { return read(rows[n + kReach], span); })); });
  for (int n = 1; n <= kReach; ++n)
    line[-n] = line[reflected(-n, width)], line[width - 1 + n] = line[reflected(width - 1 + n, width)];
  for_each_span(width, [&](auto span) { write(span, total([&](int n) { return load(line + span.first + n); })); });
}

// A Gaussian of 0.7 pixels, and `then` of each value.
template <class T, class Then> void blur_then(Array<const T, -1, -1> image, Out<-1, -1> out, int threads, Then then) {
  require_alike(2, image, out);
  const int height = image.shape(0), width = image.shape(1);
  const T* from = image.data();
  parallel_for(height, threads, [&](int y) {
    float* to = &out(y, 0);
    const auto read = [=](int row, auto span) { return __builtin_convertvector(span.load(from + row * width), Lanes); };
    filter_row<1>(
        y, height, width, read, [](int n) { return n ? 0.20945361f : 0.58109278f; },
        [=](auto span, Lanes value) { span.store(to, then(value)); });
  });
}

// Bytes are brought to white at 1.
template <class T> void blur(Array<const T, -1, -1> image, Out<-1, -1> out, int threads) {
  blur_then(image, out, threads, [](Lanes value) { return (sizeof(T) == 1 ? 1.f / 255 : 1) * value; });
}

// Brightness less its local mean, over its local deviation.
inline void local_contrast(In<-1, -1> grey, Out<-1, -1> out, int threads) {
  require_alike(2, grey, out);
  constexpr int kReach = 5;
  constexpr float kShare = 1.f / (2 * kReach + 1) / (2 * kReach + 1), kFloor = 0.015f;
  const int height = grey.shape(0), width = grey.shape(1);
  const float* image = grey.data();
  float *detail = scratch<float>(grey.size()), *to = out.data();
  const auto flat = [](int) { return 1.f; };
  parallel_for(height, threads, [&](int y) {
    filter_row<kReach>(
        y, height, width, [=](int row, auto span) { return span.load(image + row * width); }, flat,
        [=](auto span, Lanes sum) { span.store(detail + y * width, span.load(image + y * width) - kShare * sum); });
  });
  parallel_for(height, threads, [&](int y) {
    const auto square = [=](int row, auto span) {
      return span.load(detail + row * width) * span.load(detail + row * width);
    };
    filter_row<kReach>(y, height, width, square, flat, [=](auto span, Lanes sum) {
      span.store(to + y * width, span.load(detail + y * width) / sqrt(kShare * sum + kFloor * kFloor));
    });
  });
}

// `reduce` gives one pixel from each 2×2.
template <class Reduce> void halve_by(In<-1, -1> image, Out<-1, -1> half, int threads, Reduce reduce) {
  const int rows = half.shape(0), columns = half.shape(1);
  require(image.shape(0) == size_t(2 * rows) && image.shape(1) == size_t(2 * columns),
          "the image is not twice the size");
  parallel_for(rows, threads, [&](int y) {
    const float* __restrict top = &image(2 * y, 0), * __restrict low = &image(2 * y + 1, 0);
    float* __restrict to = &half(y, 0);
    for (int first = 0; first < columns; first += kLanes) {
      const Span<false> span{first, std::min(kLanes, columns - first)};
      const Span<false> left{2 * first, std::min(kLanes, 2 * span.count)},
          right{left.first + kLanes, 2 * span.count - left.count};
      const Lanes a = left.load(top), b = right.load(top), c = left.load(low), d = right.load(low);
      span.store(to, reduce(Corners{evens(a, b), odds(a, b), evens(c, d), odds(c, d)}));
    }
  });
}

// The mean of each 2×2 pixels. With `holes`, it is 0 unless they are all above 0.
inline void halve(In<-1, -1> image, bool holes, Out<-1, -1> half, int threads) {
  halve_by(image, half, threads, [holes](const Corners& c) {
    const Lanes mean = 0.25f * ((c.top_left + c.low_left) + (c.top_right + c.low_right));
    return holes ? (c.minimum() > 0 ? mean : Lanes{}) : mean;
  });
}

// The mean of those of each 2×2 pixels that are above 0, or else 0.
inline void halve_measured(In<-1, -1> image, Out<-1, -1> half, int threads) {
  halve_by(image, half, threads, [](const Corners& c) {
    Lanes total{}, count{};
    for (const Lanes value : {c.top_left, c.top_right, c.low_left, c.low_right})
      total += max(value, Lanes{}), count = value > 0 ? count + 1 : count;
    return total / max(count, splat<Lanes>(1));
  });
}

// Gives each 0 minus the nearest depth in the closest block that has any, or -1 if none has.
inline void fill_holes(In<-1, -1> inverse_depth, Out<-1, -1> filled, int threads) {
  require_alike(2, inverse_depth, filled);
  static constexpr int kSide = 4, kFar = 1 << 20;
  const int height = inverse_depth.shape(0), width = inverse_depth.shape(1);
  const int rows = (height + kSide - 1) / kSide, columns = (width + kSide - 1) / kSide, down = columns + 1;
  // With a border, so that every block has four neighbours.
  std::vector<float> nearest((rows + 2) * down + kLanes, 1.f);
  std::vector<int> distance(nearest.size(), kFar);
  parallel_for(rows, threads, [&](int row) {
    for_each_span(width, [&](auto span) {
      Lanes most{};
      for (int y = row * kSide; y < std::min((row + 1) * kSide, height); ++y)
        most = max(span.load(&inverse_depth(y, 0)), most);
      most = max(most, shuffled(most, most, [](int l) { return l ^ 1; }));
      most = max(most, shuffled(most, most, [](int l) { return l ^ 2; }));
      for (int l = 0, i = (row + 1) * down + span.first / kSide; l < span.count; l += kSide, ++i)
        if (most[l] > 0) nearest[i] = most[l], distance[i] = 0;
    });
  });
  for (int way : {1, -1})
    for (int row = way > 0 ? 1 : rows; row >= 1 && row <= rows; row += way)
      for (int n = 0, i = row * down + (way > 0 ? 0 : columns - 1); n < columns; ++n, i += way)
        if (distance[i])
          for (int from : {i - way, i - way * down})
            if (distance[from] + 1 < distance[i]) distance[i] = distance[from] + 1, nearest[i] = nearest[from];
  parallel_for(height, threads, [&](int y) {
    for_each_span(width, [&](auto span) {
      const Lanes own = span.load(&inverse_depth(y, 0)),
                  guesses = load(&nearest[(y / kSide + 1) * down + span.first / kSide]);
      span.store(&filled(y, 0), own > 0 ? own : -shuffled(guesses, guesses, [](int l) { return l / kSide; }));
    });
  });
}

}  // namespace dynvo::filters
