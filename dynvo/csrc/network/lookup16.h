// The correlation lookup in int16, for lite on CPUs that convolve so. It takes half the time of lookup.h's.
//
// A level is rows × pairs of channels × columns, in words of 32 bits, so a window's row needs no sum across lanes.
#pragma once

#include "lookup.h"

namespace dynvo::lookup16 {

using namespace lookup;
constexpr float kGain = 8192;  // features have length 2, so no sum overflows

// Two channels in each word.
inline void quantise(const float* features, int channels, int32_t* words) {
  for_each_span(channels, [&](auto span) {
    const Indices rounded = truncate(kGain * span.load(features) + 32768.5f) - 32768;
    store(words + span.first / 2, __builtin_convertvector(rounded, Pack<int16_t, kLanes>));
  });
}

using Words = Pack<int32_t, kMargin>;

inline Words products(Words a, Words b) {
#if defined(__AVX2__)
  return (Words)_mm256_madd_epi16((__m256i)a, (__m256i)b);
#else
  return (a << 16 >> 16) * (b << 16 >> 16) + (a >> 16) * (b >> 16);
#endif
}

inline void make_level(In<1, -1, -1, -1> features, int number, Out<1, -1, -1, -1> level, int threads) {
  const int channels = features.shape(3), height = level.shape(1), pairs = level.shape(2), width = level.shape(3);
  const Pooling pooling(features, number, height, width);
  require(pairs == (channels + 1) / 2, "the level does not fit the features");
  parallel_for(height, threads, [&](int line) {
    float *row = &level(0, line, 0, 0), *mean = scratch<float>(channels);
    int32_t* words = scratch<int32_t>(whole_lanes(channels));
    std::fill_n(row, pairs * width, 0.f);
    for (int x = 0; x < pooling.columns_in(line); ++x) {
      pooling.write(line, x, mean), quantise(mean, channels, words);
      for (int n = 0; n < pairs; ++n) store(row + n * width + kMargin + x, words[n]);
    }
  });
}

inline void forward(In<1, -1, -1> features, std::vector<lookup::Level> levels, In<1, -1, 3> at, Out<1, -1, -1> samples,
                    int threads) {
  const int channels = features.shape(2), pairs = (channels + 1) / 2, count = levels.size();
  require_alike(2, features, at, samples);
  require(samples.shape(2) == levels.size() * kWindow, "the samples do not fit the levels");
  for (const auto& level : levels)
    require(level.size() && level.shape(2) == size_t(pairs) && std::min(level.shape(1), level.shape(3)) >= 2 * kMargin,
            "a level does not fit the features");
  parallel_steps(features.shape(1), kLanes, threads, [&](int first) {
    const int end = std::min<int>(first + kLanes, features.shape(1)), pitch = whole_lanes(channels);
    int32_t* const mine = scratch<int32_t>(kLanes * pitch);
    for (int i = first; i < end; ++i) quantise(&features(0, i, 0), channels, mine + (i - first) * pitch);
    for (int number = 0; number < count; ++number)  // outside, so that neighbours' windows share the first cache
      for (int i = first; i < end; ++i) {
        const auto& level = levels[number];
        const Window w(level.shape(1), pairs, level.shape(3), number, 0, &at(0, i, 0));
        const float* theirs = level.data() + w.start;
        Words sums[kMargin] = {};
        for (int n = 0; n < pairs; ++n, theirs += w.channel) {
          const Words own = Words{} + mine[(i - first) * pitch + n];
          DYNVO_UNROLL
          for (int y = 0; y < kMargin; ++y) sums[y] += products(own, load<Words>(theirs + y * w.row));
        }
        Row dots[kMargin];
        DYNVO_UNROLL
        for (int y = 0; y < kMargin; ++y) dots[y] = __builtin_convertvector(sums[y], Row) * (1 / (kGain * kGain));
        transpose(dots);
        interpolate(dots, w, &samples(0, i, number * kWindow));
      }
  });
}

}  // namespace dynvo::lookup16
