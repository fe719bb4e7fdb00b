// Convolution of small maps, fused with what follows it. See sceneflow/cpu/convolution.py.
//
// Each thread copies the rows that it needs into a map with a border of zeros, as float32 or quantised to int16.
// Outputs are then made a block of tiles at a time, so that all but the weights stay in the L1 cache.
// A tile is one pixel, or 2×4 of them by Winograd's F(2×4, 3×3), which multiplies 24 times instead of 72.
#pragma once

#include "../common/lanes.h"

namespace dynvo::convolve {

enum Activation { kLinear, kRelu, kSigmoid, kTanh };
constexpr int kTileHeight = 2, kTileWidth = 4, kPoints = (kTileHeight + 2) * (kTileWidth + 2);  // Winograd's
// Winograd's transform makes inputs up to 20 times as large, and they must still fit in int16.
constexpr int kMaxInput = 8191, kMaxWinogradInput = 32767 / 20;

// 1×H×W×C. It may be some of a wider map's channels, or None.
struct Map {
  using Given = ArrayOf<const float, true, 1, -1, -1, -1>;
  const float* data = nullptr;
  int height = 0, width = 0, channels = 0;
  ptrdiff_t down = 0, across = 0;

  Map(const Given& given) {
    if (!given.is_valid()) return;
    data = given.data(), height = given.shape(1), width = given.shape(2), channels = given.shape(3);
    down = given.strides[1], across = given.strides[2];
    require(given.strides[3] == 1 || channels == 1, "a map's channels must be side by side in memory");
  }

  const float* at(int y, int x) const { return data + y * down + x * across; }
};

// The two arithmetics. A word of 32 bits holds one float32 channel, or two int16 channels.
struct Float32 {
  using Item = float;
  using Sums = Lanes;
  static DYNVO_INLINE Lanes converted(Lanes x, float) { return x; }
  static DYNVO_INLINE Sums accumulate(Sums sums, Indices weights, Indices inputs) {
    return sums + (Lanes)weights * (Lanes)inputs;
  }
};

#if defined(__AVX2__)
// One instruction multiplies twice as many as in float32.
struct Int16 {
  using Item = int16_t;
  using Sums = Indices;
#if defined(__AVX512F__)
  static DYNVO_INLINE __m256i converted(Lanes x, float gain) {
    return _mm512_maskz_cvtepi32_epi16(0xffff, _mm512_maskz_cvtps_epi32(0xffff, x * gain));
  }
  // VNNI. Written as assembly, since with a flag the compiler could use it in kernels that every CPU must run.
  static DYNVO_INLINE Sums accumulate(Sums sums, Indices weights, Indices inputs) {
    asm("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(weights), "v"(inputs));
    return sums;
  }
#else
  static DYNVO_INLINE __m128i converted(Lanes x, float gain) {
    const __m256i rounded = _mm256_cvtps_epi32(x * gain);
    return _mm_packs_epi32(_mm256_castsi256_si128(rounded), _mm256_extracti128_si256(rounded, 1));
  }
  // Written as assembly, or the compiler regroups the integer sums and runs out of registers.
  static DYNVO_INLINE Sums accumulate(Sums sums, Indices weights, Indices inputs) {
    Indices products;
    asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+x"(sums), "=x"(products) : "x"(weights), "x"(inputs));
    return sums;
  }
#endif
};
#endif

// Whether this module, on this CPU, can convolve in int16. Elsewhere float32 is as fast.
inline bool has_int16() {
#if defined(__AVX512F__)
  return __builtin_cpu_supports("avx512vnni");
#else
  return kLanes == 8;
#endif
}

// The bits of absolute values. As integers they have the same order, with NaN last.
inline Indices size_bits(Lanes values) { return (Indices)values & INT32_MAX; }

inline int32_t largest_lane(Indices values) {
  int32_t largest = 0;
  for (int l = 0; l < kLanes; ++l) largest = std::max(largest, values[l]);
  return largest;
}

using Weights = Array<const int32_t, -1, -1, -1, kLanes>;  // vectors of outputs × taps × words × lanes

// Maps of one size, as if their channels lay side by side.
struct Input {
  std::vector<Map> parts;
  int height, width, channels = 0;

  Input(const std::vector<Map::Given>& given) : parts(given.begin(), given.end()) {
    require(!parts.empty(), "there is no input");
    height = parts[0].height, width = parts[0].width;
    for (const Map& part : parts) {
      require(part.height == height && part.width == width, "the maps' sizes differ");
      channels += part.channels;
    }
  }

  // The channels of a copy of one pixel, which is written in whole vectors.
  int room() const {
    int first = 0, end = 0;
    for (const Map& part : parts) end = std::max(end, first + whole_lanes(part.channels)), first += part.channels;
    return whole_lanes(end);
  }
};

inline std::atomic<uint64_t> calls{0};

struct Layer {
  Input input;
  Weights weights;      // kPoints taps are Winograd's
  In<-1> scales, bias;  // of each output, padded to whole lanes. Only int16 weights have scales
  int stride, dilation;
  Map plus;
  int activation, activated;  // the first so many outputs
  Map gate, kept;
  Out<1, -1, -1, -1> output;
  // Peaks are a count, and then the largest absolute value of each block. With its inputs' peaks, a layer need not
  // search them. The threads would have to meet once more for that.
  std::vector<In<-1>> input_peaks;
  Out<-1> peaks;
};

template <class Arithmetic, bool kWinograd> struct Convolution : Layer {
  using Item = typename Arithmetic::Item;
  using Sums = typename Arithmetic::Sums;
  static constexpr int kPerWord = 4 / sizeof(Item), kPerVector = kLanes * kPerWord;
  static constexpr bool kQuantised = kPerWord > 1;
  using Items = Pack<Item, kPerVector>;
  // Winograd's tiles are larger, so that a block has fewer where there are few registers.
  static constexpr int kBlock = kLanes == 16 ? 8 : kWinograd ? 6 : 12;
  static constexpr int kHeight = kWinograd ? kTileHeight : 1, kWidth = kWinograd ? kTileWidth : 1;

  const int vectors = weights.shape(0), taps = weights.shape(1), words = weights.shape(2);
  const int side = kWinograd ? 3 : std::lround(std::sqrt(taps));
  const int height = output.shape(1), width = output.shape(2), outputs = output.shape(3);
  const int columns = tiles_along(width, kWidth), tiles = columns * tiles_along(height, kHeight);
  // The bordered copy: its margins, and its steps to the next pixel and row.
  const int before = side / 2 * dilation, below = before + (kHeight - 1) * dilation,
            after = before + (kWidth - 1) * dilation;
  const ptrdiff_t across = input.room(), down = across * (before + input.width + after);
  const ptrdiff_t pitch = whole_lanes(words) * kPerWord;  // from one transformed tile to the next

  // Winograd's tiles have their pixels a dilation apart, so they interleave.
  int tiles_along(int n, int size) const {
    return n / (size * dilation) * dilation + std::min(n % (size * dilation), dilation);
  }
  int start_of(int tile, int size) const {
    return size == 1 || dilation == 1 ? size * tile : tile + (size - 1) * (tile / dilation * dilation);
  }

  void check() const {
    require((kWinograd ? stride == 1 : side * side == taps && side % 2) && vectors * kLanes == whole_lanes(outputs) &&
                words == (input.channels + kPerWord - 1) / kPerWord && bias.size() == size_t(vectors * kLanes) &&
                (!kQuantised || scales.size() == bias.size()),
            "the weights do not fit the channels");
    require(height == (input.height + stride - 1) / stride && width == (input.width + stride - 1) / stride,
            "the maps' sizes differ");
    for (const Map& map : {plus, gate, kept})
      require(!map.data || (map.channels == outputs && map.height == height && map.width == width),
              "the maps' sizes differ");
  }

  // The `size_bits` of a row's largest value.
  static int32_t largest_in(const Map& input, int y) {
    const bool dense = input.across == input.channels;
    const int length = input.channels * (dense ? input.width : 1);
    Indices largest{};
    for (int x = 0; x < (dense ? 1 : input.width); ++x) {
      const float* from = input.at(y, x);
      for_each_span(length, [&](auto span) { largest = max(largest, size_bits(span.load(from))); });
    }
    return largest_lane(largest);
  }

  void copy_row(int y, float gain, Item* to) const {
    if (y < 0 || y >= input.height) return (void)std::fill_n(to, down, 0);
    to = std::fill_n(to, before * across, 0);
    const ptrdiff_t across = this->across;  // a copy, which no store can alias
    // A part's last vector may spill zeros into the next part's channels, which are written later.
    const auto copy = [gain](const float* from, int length, Item* to) {
      for_each_span(length, [&](auto span) { store(to + span.first, Arithmetic::converted(span.load(from), gain)); });
    };
    if (const Map& only = input.parts[0]; only.channels == across && only.across == across)
      copy(only.at(y, 0), across * input.width, to);
    else
      for (int x = 0; x < input.width; ++x) {
        Item* place = to + x * across;
        for (const Map& part : input.parts) copy(part.at(y, x), part.channels, place), place += part.channels;
      }
    std::fill_n(to + input.width * across, after * across, 0);
  }

  // Winograd's input transform, of the 4×6 pixels from `corner`, into taps × tiles × channels.
  DYNVO_INLINE void transform(const Item* corner, Item* to) const {
    const ptrdiff_t row = dilation * down, column = dilation * across, tap = kBlock * pitch;
    for (const Item* end = to + pitch; to < end; to += kPerVector, corner += kPerVector) {
      const auto mix = [&](int first, int second, int into) __attribute__((always_inline)) {
        Items d[6];
        DYNVO_UNROLL
        for (int c = 0; c < 6; ++c) {
          const Items a = load<Items>(corner + first * row + c * column),
                      b = load<Items>(corner + second * row + c * column);
          d[c] = into == 1 ? a + b : a - b;
        }
        const Items a = d[4] - 4 * d[2], b = d[3] - 4 * d[1], c = d[4] - d[2], e = 2 * (d[3] - d[1]);
        const Items mixed[6] = {4 * (d[0] - d[2]) + c, a + b, a - b, c + e, c - e, d[5] - d[3] - 2 * e};
        DYNVO_UNROLL
        for (int n = 0; n < 6; ++n) store(to + (6 * into + n) * tap, mixed[n]);
      };
      mix(0, 2, 0), mix(1, 2, 1), mix(2, 1, 2), mix(1, 3, 3);
    }
  }

  // Of a block, for kVectors of outputs: each of Winograd's taps by itself, or the sum over all taps.
  // The sums of several tiles stay in registers.
  template <int kVectors>
  __attribute__((noinline)) void multiply(const Item* const* sources, int vector,
                                          Lanes (*__restrict products)[kBlock][kVectors]) const {
    constexpr int kTiles = kLanes == 16 ? kBlock : std::min(kBlock, kVectors == 3 ? 3 : 12 / kVectors);
    const ptrdiff_t next_vector = ptrdiff_t(taps) * words * kLanes;
    for (int point = 0; point < (kWinograd ? kPoints : 1); ++point)
      for (int first = 0; first < kBlock; first += kTiles) {
        Sums sums[kTiles][kVectors] = {};
        const Item* from[kTiles];
        DYNVO_UNROLL
        for (int t = 0; t < kTiles; ++t) from[t] = sources[first + t];
        const int32_t* weight = weights.data() + vector * next_vector + point * words * kLanes;
        for (int row = 0; row < (kWinograd ? 1 : side); ++row)
          for (int column = 0; column < (kWinograd ? 1 : side); ++column) {
            ptrdiff_t at = kWinograd ? point * kBlock * pitch : (row * down + column * across) * dilation;
            const ptrdiff_t end = at + words * kPerWord;
            do {
              Indices w[kVectors];
              DYNVO_UNROLL
              for (int v = 0; v < kVectors; ++v) w[v] = load<Indices>(weight + v * next_vector);
              DYNVO_UNROLL
              for (int t = 0; t < kTiles; ++t) {
                const Indices word = Indices{} + load<int32_t>(from[t] + at);
                DYNVO_UNROLL
                for (int v = 0; v < kVectors; ++v) sums[t][v] = Arithmetic::accumulate(sums[t][v], w[v], word);
              }
              at += kPerWord, weight += kLanes;
            } while (at < end);
          }
        DYNVO_UNROLL
        for (int t = 0; t < kTiles; ++t) {
          DYNVO_UNROLL
          for (int v = 0; v < kVectors; ++v) products[point][first + t][v] = __builtin_convertvector(sums[t][v], Lanes);
        }
      }
  }

  // Where a pixel lies in the output, and in the maps that go into it.
  struct Pixel {
    float* output;
    const float *plus, *gate, *kept;
  };

  DYNVO_INLINE Pixel pixel_at(int y, int x) const {
    return {output.data() + (size_t(y) * width + x) * outputs, plus.at(y, x), gate.at(y, x), kept.at(y, x)};
  }

  // From four pixels' sums to the output. Their chains of steps are independent, and so overlap.
  template <class Span>
  DYNVO_INLINE void finish(Lanes* sums, const Pixel* __restrict pixels, Span span, float unit, Indices& peak) const {
    const auto each = [&](auto step) __attribute__((always_inline)) {
      DYNVO_UNROLL
      for (int p = 0; p < 4; ++p) sums[p] = step(sums[p], pixels[p]);
    };
    const Lanes offset = load(bias.data() + span.first);
    const Lanes scale = kQuantised ? unit * load(scales.data() + span.first) : splat<Lanes>(1);
    each([&](Lanes v, const Pixel&) { return v * scale + offset; });
    if (plus.data) each([&](Lanes v, const Pixel& p) { return v + span.load(p.plus); });
    if (span.first < activated) {
      const auto active = span.first + lane_numbers() < activated;
      if (activation == kRelu) each([&](Lanes v, const Pixel&) { return active ? max(v, Lanes{}) : v; });
      if (activation == kSigmoid) each([&](Lanes v, const Pixel&) { return active ? sigmoid(v) : v; });
      if (activation == kTanh) each([&](Lanes v, const Pixel&) { return active ? hyperbolic_tangent(v) : v; });
    }
    if (gate.data && kept.data)
      each([&](Lanes v, const Pixel& p) { return span.load(p.kept) + span.load(p.gate) * (v - span.load(p.kept)); });
    else if (gate.data) each([&](Lanes v, const Pixel& p) { return span.load(p.gate) * v; });
    else if (kept.data) each([&](Lanes v, const Pixel& p) { return max(span.load(p.kept) + v, Lanes{}); });
    DYNVO_UNROLL
    for (int p = 3; p >= 0; --p) span.store(pixels[p].output, sums[p]), peak = max(peak, size_bits(sums[p]));
  }

  // `unit` is the value of 1 in a quantised input.
  template <int kVectors>
  Indices make_outputs(const Item* const* sources, const Pixel* pixels, int vector, float unit, Indices peak) const {
    Lanes products[kWinograd ? kPoints : 1][kBlock][kVectors];
    multiply<kVectors>(sources, vector, products);
    for (int t = 0; t < kBlock; t += kWinograd ? 1 : 4, pixels += 4 * kHeight)
      for (int v = 0; v < kVectors; ++v) {
        DYNVO_UNROLL
        for (int row = kHeight - 1; row >= 0; --row) {
          Lanes sums[4];
          if constexpr (kWinograd) {
            Lanes m[6];
            DYNVO_UNROLL
            for (int c = 0; c < 6; ++c) {
              const auto at = [&](int r) { return products[6 * r + c][t][v]; };
              m[c] = row ? at(1) - at(2) - at(3) : at(0) + at(1) + at(2);
            }
            // These have the factors that the weights' transform leaves out, to keep its taps alike in size.
            const Lanes even = (m[1] + m[2]) * (-1.f / 3), odd = (m[1] - m[2]) * (-1.f / 3), plus = m[3] + m[4],
                        minus = m[3] - m[4];
            sums[0] = even + plus * (1.f / 6) + m[0] * 0.25f, sums[1] = odd + minus * (1.f / 3);
            sums[2] = even + plus * (2.f / 3), sums[3] = odd + minus * (4.f / 3) + m[5];
          } else {
            for (int p = 0; p < 4; ++p) sums[p] = products[0][t + p][v];
          }
          at_span((vector + v) * kLanes, outputs,
                  [&](auto span) __attribute__((always_inline)) { finish(sums, pixels + 4 * row, span, unit, peak); });
        }
      }
    return peak;
  }

  void make_block(const Item* bordered, int first, float unit, Item* transformed) const {
    Pixel pixels[kHeight * kWidth * kBlock];
    const Item* sources[kBlock];
    for (int t = 0, row = first / columns, column = first % columns; t < kBlock; ++t) {
      const int y = start_of(row, kHeight), x = start_of(column, kWidth);
      sources[t] = bordered + (y * down + x * across) * stride;
      if constexpr (kWinograd) {
        transform(sources[t], transformed + t * pitch);
        sources[t] = transformed + t * pitch;
        // A pixel outside the map falls on one inside, which is stored after it.
        const auto inside = [&](int at, int steps, int size) {
          return at + steps * dilation < size ? at + steps * dilation : at;
        };
        for (int p = 0; p < 8; ++p) pixels[8 * t + p] = pixel_at(inside(y, p / 4, height), inside(x, p % 4, width));
      } else {
        pixels[t] = pixel_at(y, x);
      }
      if (first + t + 1 < tiles && ++column == columns) ++row, column = 0;  // the last block repeats the last tile
    }
    Indices peak{};
    for (int vector = 0, count; vector < vectors; vector += count) {
      const int left = vectors - vector;
      // With 16 registers, three vectors of int16 leave none for the products.
      count = left == 4 ? 2 : std::min(left, kQuantised && kLanes < 16 ? 2 : 3);
      if (count == 3) peak = make_outputs<3>(sources, pixels, vector, unit, peak);
      else if (count == 2) peak = make_outputs<2>(sources, pixels, vector, unit, peak);
      else peak = make_outputs<1>(sources, pixels, vector, unit, peak);
    }
    store(&peaks(1 + first / kBlock), largest_lane(peak));
  }

  // This thread's own copy of the input, with the rows that a block needs. A shared one would go from cache to cache.
  const Item* bordered_for(int first, float gain, uint64_t call) const {
    const int rows = before + input.height + below;
    Item* bordered = scratch<Item, 3>(down * rows + kPerVector);  // the transform may read past the last pixel
    uint64_t* copied_by = scratch<uint64_t, 3>(rows);             // of each row: the call that last copied it
    const int last = start_of((std::min(first + kBlock, tiles) - 1) / columns, kHeight) * stride + before + below;
    for (int y = start_of(first / columns, kHeight) * stride; y <= last; ++y)
      if (std::exchange(copied_by[y], call) != call) copy_row(y - before, gain, bordered + y * down);
    return bordered;
  }

  void run(int threads) const {
    check();
    int32_t largest = 0x0d800000;  // 2⁻¹⁰⁰, so that a map of zeros has a scale too
    const int blocks = (tiles + kBlock - 1) / kBlock;
    require(peaks.size() > size_t(blocks), "there is no room for the peaks");
    for (const In<-1>& given : input_peaks) {
      require(given.size() > 0 && given(0) < given.size(), "the peaks are fewer than their count");
      for (int n = 1; n <= given(0); ++n) largest = std::max(largest, load<int32_t>(&given(n)));
    }
    peaks(0) = blocks;
    if (kQuantised && input_peaks.empty()) {
      int32_t* of_rows = scratch<int32_t>(input.height);
      parallel_for(input.height, threads, [&](int y) {
        of_rows[y] = 0;
        for (const Map& part : input.parts) of_rows[y] = std::max(of_rows[y], largest_in(part, y));
      });
      for (int y = 0; y < input.height; ++y) largest = std::max(largest, of_rows[y]);
    }
    const float unit = load<float>(&largest) / (kWinograd ? kMaxWinogradInput : kMaxInput);
    parallel_steps(tiles, kBlock, threads, [this, unit, call = ++calls](int first) {
      make_block(bordered_for(first, 1 / unit, call), first, unit, scratch<Item>(kPoints * kBlock * pitch));
    });
  }
};

template <class Arithmetic> void run(const Layer& layer, int threads) {
  if (layer.weights.shape(1) == kPoints) Convolution<Arithmetic, true>{layer}.run(threads);
  else Convolution<Arithmetic, false>{layer}.run(threads);
}

inline void forward(std::vector<Map::Given> inputs, std::vector<In<-1>> input_peaks, Weights weights, In<-1> scales,
                    In<-1> bias, int stride, int dilation, Map::Given plus, int activation, int activated,
                    Map::Given gate, Map::Given kept, Out<1, -1, -1, -1> output, Out<-1> peaks, int threads) {
  require(stride > 0 && dilation > 0 && weights.size() > 0, "the stride, dilation and weights must not be 0");
  const Layer layer{inputs,     weights,   scales, bias, stride, dilation,    plus,
                    activation, activated, gate,   kept, output, input_peaks, peaks};
  if (!scales.is_valid()) return run<Float32>(layer, threads);
  require(has_int16(), "int16 needs AVX2, or AVX-512 with VNNI");
#if defined(__AVX2__)
  run<Int16>(layer, threads);
#endif
}

}  // namespace dynvo::convolve
