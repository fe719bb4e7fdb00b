// Correlation lookup that correlates only the 8×8 cells under each 7×7 window: no all-pairs volume.
#pragma once

#include "../common/lanes.h"

namespace dynvo::lookup {

using Row = Floats<kMargin>;
using Level = In<-1, -1, -1, -1>;

inline Window window(const Level& level, int number, int batch, const float* at) {
  return {level.shape(1), level.shape(3), level.shape(2), number, batch, at, true};
}

template <class Samples>
void check(In<-1, -1, -1> features, const std::vector<Level>& levels, In<-1, -1, 3> at, const Samples& samples) {
  require_alike(2, features, at, samples);
  require(samples.shape(2) == levels.size() * kWindow, "the samples do not fit the levels");
  for (const Level& level : levels)
    require(level.shape(0) == features.shape(0) && level.shape(3) == features.shape(2) &&
                std::min(level.shape(1), level.shape(2)) >= 2 * kMargin,
            "a level does not fit the features");
}

// The means of squares of cells, for a level of this size with its margins.
struct Pooling {
  const In<1, -1, -1, -1>& features;
  int side, rows = features.shape(1) / side, columns = features.shape(2) / side;

  Pooling(const In<1, -1, -1, -1>& features, int number, int height, int width)
      : features(features), side(1 << number) {
    require(!rows || !columns || (height - rows == 2 * kMargin && width - columns == 2 * kMargin),
            "the level does not fit the features");
  }

  int columns_in(int line) const { return line >= kMargin && line < kMargin + rows ? columns : 0; }

  void write(int line, int x, float* to) const {
    for_each_span(features.shape(3), [&](auto span) {
      Lanes total{};
      for (int r = 0; r < side; ++r)
        for (int c = 0; c < side; ++c) total += span.load(&features(0, (line - kMargin) * side + r, x * side + c, 0));
      span.store(to, total * (1.f / (side * side)));
    });
  }
};

inline void make_level(In<1, -1, -1, -1> features, int number, Out<1, -1, -1, -1> level, int threads) {
  const int channels = features.shape(3), width = level.shape(2), height = level.shape(1);
  const Pooling pooling(features, number, height, width);
  require(level.shape(3) == size_t(channels), "the level does not fit the features");
  parallel_for(height, threads, [&](int line) {
    float* row = &level(0, line, 0, 0);
    std::fill_n(row, channels * width, 0.f);
    for (int x = 0; x < pooling.columns_in(line); ++x) pooling.write(line, x, row + (kMargin + x) * channels);
  });
}

// A window's samples, from the dot products of its columns.
DYNVO_INLINE void interpolate(Row (&dots)[kMargin], const Window& w, float* out) {
  for (Row& column : dots)
    column += w.y * (shuffled<kMargin>(column, column, [](int y) { return y + (y < kSide); }) - column);
  DYNVO_UNROLL
  for (int x = 0; x < kSide; ++x) {
    const Row column = dots[x] + w.x * (dots[x + 1] - dots[x]);
    std::memcpy(out + kSide * x, &column, (kSide + (x + 1 < kSide)) * sizeof(float));  // the next covers the eighth
  }
}

// features: batch × cells × channels; at: (x, y, unused) in level 0's cells.
inline void forward(In<-1, -1, -1> features, std::vector<Level> levels, In<-1, -1, 3> at, Out<-1, -1, -1> samples,
                    int threads) {
  check(features, levels, at, samples);
  const int cells = features.shape(1), channels = features.shape(2), count = levels.size();
  for (int number = 0; number < count; ++number)  // outermost, so that neighbours' windows share the first cache
    parallel_for(features.shape(0) * cells, threads, [&](size_t i) {
      const Window w = window(levels[number], number, i / cells, at.data() + 3 * i);
      const float *mine = features.data() + i * channels, *theirs = levels[number].data() + w.start;
      Row dots[kMargin];  // by x
      DYNVO_UNROLL
      for (int first = 0; first < kMargin * kMargin; first += kLanes) {
        Lanes sums[kLanes] = {};
        for_each_span(channels, [&](auto span) {
          const Lanes own = span.load(mine);
          DYNVO_UNROLL
          for (int l = 0; l < kLanes; ++l)
            sums[l] += own * span.load(theirs + (first + l) % kMargin * w.row + (first + l) / kMargin * w.column);
        });
        store(reinterpret_cast<float*>(dots) + first, sum_each(sums));
      }
      interpolate(dots, w, samples.data() + (i * count + number) * kWindow);
    });
}

// Adds to by_features and by_levels. Threads take whole images, since windows overlap.
inline void backward(In<-1, -1, -1> features, std::vector<Level> levels, In<-1, -1, 3> at, In<-1, -1, -1> by_samples,
                     Out<-1, -1, -1> by_features, std::vector<Out<-1, -1, -1, -1>> by_levels, int threads) {
  check(features, levels, at, by_samples);
  require_alike(3, features, by_features);
  const int cells = features.shape(1), channels = features.shape(2), count = levels.size();
  for (int number = 0; number < count; ++number) require_alike(4, levels[number], by_levels.at(number));
  parallel_for(features.shape(0), threads, [&](size_t batch) {
    for (size_t i = batch * cells; i < (batch + 1) * cells; ++i)
      for (int number = 0; number < count; ++number) {
        const Window w = window(levels[number], number, batch, at.data() + 3 * i);
        const float* given = by_samples.data() + (i * count + number) * kWindow;
        Row by_dots[kMargin] = {};
        for (int y = 0; y < kSide; ++y) {
          Row left{}, right{};
          for (int x = 0; x < kSide; ++x) left[x] = right[x + 1] = given[kSide * x + y];
          const Row spread = (1 - w.x) * left + w.x * right;
          by_dots[y] += (1 - w.y) * spread, by_dots[y + 1] += w.y * spread;
        }
        const float* theirs = levels[number].data();
        float* by_theirs = by_levels[number].data();
        const float* mine = features.data() + i * channels;
        float* by_mine = by_features.data() + i * channels;
        for_each_span(channels, [&](auto span) {
          const Lanes own = span.load(mine);
          Lanes total = span.load(by_mine);
          for (int y = 0; y < kMargin; ++y)
            for (int x = 0; x < kMargin; ++x) {
              const size_t place = w.start + y * w.row + x * w.column;
              total += by_dots[y][x] * span.load(theirs + place);
              span.store(by_theirs + place, span.load(by_theirs + place) + by_dots[y][x] * own);
            }
          span.store(by_mine, total);
        });
      }
  });
}

}  // namespace dynvo::lookup
