// SIMD vectors as wide as this module's instruction set.
#pragma once

#include "arrays.h"  // first, as Python asks

#if defined(__AVX2__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <numeric>
#include <utility>
#include <vector>

#include "pool.h"

namespace dynvo {

#if defined(__AVX512F__)
constexpr int kLanes = 16;
#elif defined(__AVX2__)
constexpr int kLanes = 8;
#else
constexpr int kLanes = 4;
#endif

template <class T, int kCount> struct VectorOf {
  typedef T type __attribute__((vector_size(sizeof(T) * kCount)));
};
template <class T, int kCount> using Pack = typename VectorOf<T, kCount>::type;
template <int kCount> using Floats = Pack<float, kCount>;
using Lanes = Floats<kLanes>;
using Indices = Pack<int32_t, kLanes>;

inline Lanes to_lanes(Indices i) { return __builtin_convertvector(i, Lanes); }
inline Indices truncate(Lanes x) { return __builtin_convertvector(x, Indices); }

// As in maths.h, but in one instruction: against a constant, the compiler would compare and blend.
inline Lanes abs(Lanes x) { return (Lanes)((Indices)x & INT32_MAX); }
#if defined(__AVX512F__)
inline Lanes min(Lanes a, Lanes b) { return _mm512_maskz_min_ps(0xffff, a, b); }
inline Lanes max(Lanes a, Lanes b) { return _mm512_maskz_max_ps(0xffff, a, b); }
#elif defined(__AVX2__)
inline Lanes min(Lanes a, Lanes b) { return _mm256_min_ps(a, b); }
inline Lanes max(Lanes a, Lanes b) { return _mm256_max_ps(a, b); }
#else
inline Lanes min(Lanes a, Lanes b) { return a < b ? a : b; }
inline Lanes max(Lanes a, Lanes b) { return a > b ? a : b; }
#endif

inline Indices lane_numbers() {
  Indices numbers;
  for (int l = 0; l < kLanes; ++l) numbers[l] = l;
  return numbers;
}

template <class V = Lanes> inline V load(const void* from) {
  V v;
  std::memcpy(&v, from, sizeof v);
  return v;
}

template <class V> inline void store(void* to, V v) { std::memcpy(to, &v, sizeof v); }

inline int whole_lanes(int count) { return (count + kLanes - 1) / kLanes * kLanes; }

// `count` lanes of an array, from `first` on. The other lanes load as 0.
template <bool kWhole> struct Span {
  int first, count;

  // Their places in the array; the other lanes repeat the last.
  Indices numbers() const {
    return first + (kWhole ? lane_numbers() : lane_numbers() < count ? lane_numbers() : count - 1);
  }

  // Floats come as Lanes, and integers as Indices.
  template <class T> auto load(const T* array) const {
    using V = std::conditional_t<std::is_same_v<T, float>, Lanes, Indices>;
    if constexpr (kWhole && sizeof(T) == 4) return dynvo::load<V>(array + first);
    if constexpr (kWhole && sizeof(T) == 1) {
#if defined(__AVX512F__)
      return (V)_mm512_maskz_cvtepu8_epi32(0xffff, dynvo::load<__m128i>(array + first));
#elif defined(__AVX2__)
      return (V)_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(dynvo::load<int64_t>(array + first)));
#endif
    }
    if constexpr (sizeof(T) == 4) {
#if defined(__AVX512F__)
      return (V)_mm512_maskz_loadu_ps((1u << count) - 1, array + first);
#elif defined(__AVX2__)
      return (V)_mm256_maskload_ps(reinterpret_cast<const float*>(array + first), __m256i(lane_numbers() < count));
#endif
    }
    V v{};
    for (int l = 0; l < (kWhole ? kLanes : count); ++l) v[l] = array[first + l];
    return v;
  }

  template <class T, class V> void store(T* array, V v) const {
    if constexpr (kWhole) {
      using Item = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;
      return dynvo::store(array + first, __builtin_convertvector(v, Pack<Item, kLanes>));
    } else if constexpr (sizeof(T) == 4) {
#if defined(__AVX512F__)
      return _mm512_mask_storeu_ps(array + first, (1u << count) - 1, (Lanes)v);
#elif defined(__AVX2__)
      return _mm256_maskstore_ps(reinterpret_cast<float*>(array + first), __m256i(lane_numbers() < count), (Lanes)v);
#endif
    }
    for (int l = 0; l < count; ++l) array[first + l] = v[l];
  }
};

template <class Visit> inline __attribute__((always_inline, flatten)) void at_span(int first, int size, Visit visit) {
  if (first + kLanes <= size) visit(Span<true>{first, kLanes});
  else visit(Span<false>{first, size - first});
}

template <class Visit> inline __attribute__((always_inline, flatten)) void for_each_span(int size, Visit visit) {
  for (int first = 0; first < size; first += kLanes) at_span(first, size, visit);
}

// Calls body(first) for 0, `step` and so on, below `size`.
template <class Body> inline void parallel_steps(int size, int step, int threads, Body body) {
  parallel_for((size + step - 1) / step, threads, [=](int n) { body(n * step); });
}

template <class Visit> inline void parallel_spans(int size, int threads, Visit visit) {
  parallel_steps(size, kLanes, threads, [=](int first) __attribute__((flatten)) { at_span(first, size, visit); });
}

template <int kValue> using Constant = std::integral_constant<int, kValue>;

// This thread's own memory, aligned to the lanes. It is the caller's until the next call with that type and slot.
template <class T, int kSlot = 0> T* scratch(size_t count) {
  struct alignas(64) Line {
    char bytes[64];
  };
  thread_local std::vector<Line> lines;
  lines.resize(std::max(lines.size(), count * sizeof(T) / sizeof(Line) + 1));
  return reinterpret_cast<T*>(lines.data());
}

// Indices in memory, where loads are cheaper than taking the lanes apart. None is negative.
struct Places {
  uint32_t at[kLanes];

  Places(Indices index) {
    store(at, index);
    asm("" : "+m"(at));
  }
};

template <class V, class Source, int... kLane>
inline auto shuffled(V a, V b, Source source, std::integer_sequence<int, kLane...>) {
#if __has_builtin(__builtin_shufflevector)
  return __builtin_shufflevector(a, b, source(kLane)...);
#else  // g++ 11, whose shuffle cannot change the length
  using Item = std::decay_t<decltype(a[0])>;
  constexpr int kGiven = sizeof a / sizeof(Item);
  if constexpr (sizeof...(kLane) == kGiven) return __builtin_shuffle(a, b, decltype(a < b){source(kLane)...});
  else return Pack<Item, sizeof...(kLane)>{(source(kLane) < kGiven ? a : b)[source(kLane) % kGiven]...};
#endif
}

// Lane l comes from lane source(l) of a and b, counted on from one to the other. `source` captures no variable.
template <int kCount = kLanes, class V, class Source> inline auto shuffled(V a, V b, Source source) {
  return shuffled(a, b, source, std::make_integer_sequence<int, kCount>{});
}

template <class V> inline auto side_by_side(V a, V b) {
  const auto both = shuffled<2 * sizeof a / sizeof a[0]>(a, b, [](int l) { return l; });
  // The compiler would first widen each half, which takes three instructions for one.
#if defined(__AVX2__)
  if constexpr (sizeof both == 32) return (decltype(both))_mm256_set_m128((__m128)b, (__m128)a);
#endif
#if defined(__AVX512F__)
  if constexpr (sizeof both == 64)
    return (decltype(both))_mm512_insertf32x8(_mm512_castps256_ps512((__m256)a), (__m256)b, 1);
#endif
  return both;
}

// Lanes from four values at a time.
template <int kCount = kLanes / 4, class Four>
inline __attribute__((always_inline, flatten)) auto joined(Four quad, int first = 0) {
  if constexpr (kCount == 1) return quad(first);
  else return side_by_side(joined<kCount / 2>(quad, first), joined<kCount / 2>(quad, first + kCount / 2));
}

// from[index] in each lane, by single loads: a CPU's own gather is no faster, and often slower.
template <class T> inline __attribute__((always_inline)) auto gather(const T* from, const Places& places) {
  return joined([&](int quad) {
    const uint32_t* at = places.at + 4 * quad;
    return Pack<T, 4>{from[at[0]], from[at[1]], from[at[2]], from[at[3]]};
  });
}

// The four bytes from from[index], the first of them lowest.
inline __attribute__((always_inline)) Indices gather_bytes(const uint8_t* from, const Places& places) {
  return joined([&](int quad) {
    const auto four = [&](int l) { return load<int32_t>(from + places.at[4 * quad + l]); };
    return Pack<int32_t, 4>{four(0), four(1), four(2), four(3)};
  });
}

using Quad = std::array<Lanes, 4>;

// Turns each square of four vectors by four lanes.
inline __attribute__((always_inline)) Quad transposed(const Quad& q) {
  constexpr auto low = [](int l) { return l / 4 * 4 + l % 4 / 2 + l % 2 * kLanes; };
  constexpr auto high = [](int l) { return l / 4 * 4 + l % 4 / 2 + l % 2 * kLanes + 2; };
  const Lanes a = shuffled(q[0], q[2], low), b = shuffled(q[1], q[3], low);
  const Lanes c = shuffled(q[0], q[2], high), d = shuffled(q[1], q[3], high);
  return {shuffled(a, b, low), shuffled(a, b, high), shuffled(c, d, low), shuffled(c, d, high)};
}

// from[index] and the three after it, for little more than the cost of one `gather`.
inline __attribute__((always_inline)) Quad gather_four(const float* from, const Places& places) {
  const auto of_lane = [&](int l) __attribute__((always_inline)) {
    return joined([&](int quad) { return load<Floats<4>>(from + places.at[4 * quad + l]); });
  };
  return transposed({of_lane(0), of_lane(1), of_lane(2), of_lane(3)});
}

// Into four columns of `count` rows, which are `width` apart.
inline __attribute__((always_inline)) void scatter_four(float* to, int width, int count, const Quad& columns) {
  const Quad rows = transposed(columns);
  for (int l = 0; l < count; ++l)
    std::memcpy(to + l * width, reinterpret_cast<const float*>(&rows[l % 4]) + l / 4 * 4, 16);
}

inline Lanes evens(Lanes a, Lanes b) {
  return shuffled(a, b, [](int l) { return 2 * l; });
}
inline Lanes odds(Lanes a, Lanes b) {
  return shuffled(a, b, [](int l) { return 2 * l + 1; });
}

// A square of as many vectors as each has lanes, by rounds of interleaving.
template <class V> inline __attribute__((always_inline)) void transpose(V* rows) {
  constexpr int kSide = sizeof(V) / sizeof rows[0][0];
#pragma GCC unroll 4
  for (int round = 1; round < kSide; round *= 2) {
    V mixed[kSide];
#pragma GCC unroll 8
    for (int n = 0; n < kSide / 2; ++n) {
      const V a = rows[n], b = rows[n + kSide / 2];
      mixed[2 * n] = shuffled<kSide>(a, b, [](int l) { return l / 2 + l % 2 * kSide; });
      mixed[2 * n + 1] = shuffled<kSide>(a, b, [](int l) { return (kSide + l) / 2 + l % 2 * kSide; });
    }
#pragma GCC unroll 16
    for (int n = 0; n < kSide; ++n) rows[n] = mixed[n];
  }
}

// Lane l gets the sum of the l-th of kLanes vectors. The first rounds stay within fours of lanes, which is cheaper.
template <int kCount = kLanes> inline __attribute__((always_inline)) Lanes sum_each(const Lanes* all) {
  if constexpr (kCount == 1) return *all;
  else {
    const Lanes a = sum_each<kCount / 2>(all), b = sum_each<kCount / 2>(all + kCount / 2);
    if constexpr (kCount <= 4)
      return shuffled(a, b, [](int l) { return l / 4 * 4 + l % 2 * 2 + l % 4 / 2 * kLanes; }) +
             shuffled(a, b, [](int l) { return l / 4 * 4 + l % 2 * 2 + l % 4 / 2 * kLanes + 1; });
    else
      return shuffled(a, b, [](int l) { return l / 4 * 8 + l % 4; }) +
             shuffled(a, b, [](int l) { return l / 4 * 8 + l % 4 + 4; });
  }
}

#if defined(__AVX512F__)
inline Lanes permuted(Lanes v, Indices from) { return _mm512_maskz_permutexvar_ps(0xffff, __m512i(from), v); }
inline bool any_negative(Indices i) { return _mm512_movepi32_mask(__m512i(i)); }
#elif defined(__AVX2__)
inline Lanes permuted(Lanes v, Indices from) { return _mm256_permutevar8x32_ps(v, __m256i(from)); }
inline bool any_negative(Indices i) { return _mm256_movemask_ps(__m256(i)); }
#else
inline bool any_negative(Indices i) { return (i[0] | i[1] | i[2] | i[3]) < 0; }
#endif

template <class V> inline float sum(V v) {
  constexpr int kHalf = sizeof v / sizeof(float) / 2;
  if constexpr (kHalf > 2)
    return sum(shuffled<kHalf>(v, v, [](int l) { return l; }) + shuffled<kHalf>(v, v, [](int l) { return kHalf + l; }));
  else return (v[0] + v[2]) + (v[1] + v[3]);
}

inline Lanes sqrt(Lanes x) {
  for (int l = 0; l < kLanes; ++l) x[l] = __builtin_sqrtf(x[l]);
  return x;
}

// exp(x) for |x| < 80, to float precision: 2ⁿ times a series in the remainder.
inline Lanes exponential(Lanes x) {
  const Indices n = truncate(x * 1.44269504f + 128.5f) - 128;
  const Lanes r = x - to_lanes(n) * 0.693147181f;
  const Lanes series = 1 + r * (1 + r * (0.5f + r * (1.f / 6 + r * (1.f / 24 + r * (1.f / 120 + r * (1.f / 720))))));
  return series * (Lanes)((n + 127) << 23);
}

// log(x) of a positive x, to float precision: its exponent, and a series in what is left, which lies near 1.
inline Lanes natural_log(Lanes x) {
  const Indices n = ((Indices)x - 0x3f3504f3) >> 23;
  const Lanes left = (Lanes)((Indices)x - (n << 23)), s = (left - 1) / (left + 1), q = s * s;
  return to_lanes(n) * 0.693147181f + s * (2 + q * (2.f / 3 + q * (2.f / 5 + q * (2.f / 7))));
}

inline Lanes sigmoid(Lanes x) { return 1 / (1 + exponential(max(-60 - Lanes{}, min(60 - Lanes{}, -x)))); }
inline Lanes hyperbolic_tangent(Lanes x) { return 2 * sigmoid(2 * x) - 1; }

}  // namespace dynvo

// Last, because its templates call the overloads above.
#include "maths.h"
