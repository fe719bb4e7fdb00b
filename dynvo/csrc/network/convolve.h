// Convolution of small maps, with what follows it fused in. See sceneflow/convolution.py.
//
// Outputs are made a block of tiles at a time, so that all but the weights stay in the first cache.
// A tile is one pixel, or 2×2 of them by Winograd's F(2×2, 3×3), which multiplies 16 times instead of 36.
#pragma once

#include "../common/lanes.h"

namespace dynvo::convolve {

enum Activation { kLinear, kRelu, kSigmoid, kTanh };
constexpr int kBlock = kLanes == 16 ? 8 : 12;

// 1×C×H×W, with each pixel's channels side by side. It may be None.
struct Map {
  using Given = nanobind::ndarray<const float, nanobind::shape<1, -1, -1, -1>, nanobind::device::cpu>;
  const float* data = nullptr;
  int channels = 0, height = 0, width = 0;
  ptrdiff_t down = 0, across = 0;

  Map(const Given& given) {
    if (!given.is_valid()) return;
    data = given.data(), channels = given.shape(1), height = given.shape(2), width = given.shape(3);
    down = given.stride(2), across = given.stride(3);
    require(given.stride(1) == 1 || channels == 1, "a map's channels must come last in memory");
  }

  const float* at(int y, int x) const { return data + y * down + x * across; }
  bool has(int y, int x) const { return unsigned(y) < unsigned(height) && unsigned(x) < unsigned(width); }
};

// A word holds one float32 channel, or two bfloat16 ones. A chunk is the words of kLanes channels.
struct Singles {
  static constexpr int kChunk = kLanes;
  static DYNVO_INLINE Lanes accumulate(Lanes sum, Lanes weights, Lanes inputs) { return sum + weights * inputs; }
  static DYNVO_INLINE void put(float* to, Lanes channels) { store(to, channels); }
};

#if defined(__AVX512F__)
// The only user of AVX-512's bfloat16, so the rest of this module runs on CPUs without it.
struct Halves {
  static constexpr int kChunk = kLanes / 2;
  static DYNVO_INLINE Lanes accumulate(Lanes sum, Lanes weights, Lanes inputs) {
    return _mm512_dpbf16_ps(sum, (__m512bh)weights, (__m512bh)inputs);
  }
  static DYNVO_INLINE void put(float* to, Lanes channels) { store(to, _mm512_cvtneps_pbh(channels)); }
};
#endif

struct Layer {
  Map input;
  In<-1, -1, -1> weights;  // taps × words × outputs, both padded to whole lanes. 16 taps are Winograd's
  In<-1> bias;
  int stride, dilation;
  Map plus;
  int activation, activated;  // the first so many outputs
  Map gate, kept;
  Out<1, -1, -1, -1> output;  // 1×H×W×C
};

template <class Words, bool kWinograd> struct Convolution {
  static constexpr int kStep = kBlock * Words::kChunk;
  const Map input, plus, gate, kept;
  const float *const weights, *const bias;
  float* const output;
  const int stride, dilation, activation, activated, taps, side, chunks, lanes, height, width, outputs, columns, tiles;
  const std::vector<float> zeros;

  explicit Convolution(const Layer& l)
      : input(l.input),
        plus(l.plus),
        gate(l.gate),
        kept(l.kept),
        weights(l.weights.data()),
        bias(l.bias.data()),
        output(l.output.data()),
        stride(l.stride),
        dilation(l.dilation),
        activation(l.activation),
        activated(l.activated),
        taps(l.weights.shape(0)),
        side(std::lround(std::sqrt(taps))),
        chunks(whole_lanes(input.channels) / kLanes),
        lanes(l.weights.shape(2)),
        height(l.output.shape(1)),
        width(l.output.shape(2)),
        outputs(l.output.shape(3)),
        columns(tiles_along(width)),
        tiles(columns * tiles_along(height)),
        zeros(input.channels) {
    require(side * side == taps && (kWinograd ? stride == 1 : side % 2) && l.bias.shape(0) == size_t(lanes) &&
                l.weights.shape(1) == size_t(chunks * Words::kChunk) && lanes == whole_lanes(outputs),
            "the weights do not fit the channels");
    require(height == (input.height + stride - 1) / stride && width == (input.width + stride - 1) / stride,
            "the maps' sizes differ");
    for (const Map& map : {plus, gate, kept})
      require(!map.data || (map.channels == outputs && map.height == height && map.width == width),
              "the maps' sizes differ");
  }

  // Winograd's tiles have their pixels a dilation apart, so they interleave.
  int tiles_along(int n) const {
    return kWinograd ? n / (2 * dilation) * dilation + std::min(n % (2 * dilation), dilation) : n;
  }
  int start_of(int tile) const { return kWinograd ? tile + tile / dilation * dilation : tile; }

  // Into taps × chunks × tiles × words.
  DYNVO_INLINE void gather_tile(int y, int x, float* to) const {
    const auto source = [&](int row, int column) {
      return input.has(row, column) ? input.at(row, column) : zeros.data();
    };
    if constexpr (kWinograd) {
      const auto mix = [](Lanes* d, int step) {
        const Lanes a = d[0], b = d[step], c = d[2 * step], e = d[3 * step];
        d[0] = a - c, d[step] = b + c, d[2 * step] = c - b, d[3 * step] = b - e;
      };
      const bool inner = input.has(y - dilation, x - dilation) && input.has(y + 2 * dilation, x + 2 * dilation);
      const ptrdiff_t down = dilation * input.down, across = dilation * input.across, apart = chunks * kStep;
      const float* centre = input.at(y, x);
      for_each_span(input.channels, [&](auto span) {
        Lanes d[16];
        if (inner) {
          DYNVO_UNROLL
          for (int n = 0; n < 16; ++n) d[n] = span.load(centre + (n / 4 - 1) * down + (n % 4 - 1) * across);
        } else {
          DYNVO_UNROLL
          for (int n = 0; n < 16; ++n) d[n] = span.load(source(y + (n / 4 - 1) * dilation, x + (n % 4 - 1) * dilation));
        }
        DYNVO_UNROLL
        for (int n = 0; n < 4; ++n) mix(d + 4 * n, 1);
        DYNVO_UNROLL
        for (int n = 0; n < 4; ++n) mix(d + n, 4);
        DYNVO_UNROLL
        for (int n = 0; n < 16; ++n) Words::put(to + n * apart, d[n]);
        to += kStep;
      });
    } else {
      for (int r = -side / 2; r <= side / 2; ++r)
        for (int c = -side / 2; c <= side / 2; ++c) {
          const float* from = source(y * stride + r * dilation, x * stride + c * dilation);
          for_each_span(input.channels, [&](auto span) { Words::put(to, span.load(from)), to += kStep; });
        }
    }
  }

  // The sums of several tiles stay in registers.
  template <int kVectors>
  DYNVO_INLINE void multiply(const float* gathered, const float* weights, int count,
                             Lanes (*products)[kVectors]) const {
    constexpr int kTiles = kLanes == 16 ? kBlock : kBlock / kVectors;
    for (int first = 0; first < kBlock; first += kTiles) {
      Lanes sums[kTiles][kVectors] = {};
      const float *from = gathered + first * Words::kChunk, *weight = weights;
      for (const float* end = from + count * kStep; from < end; from += kStep) {
        DYNVO_UNROLL
        for (int word = 0; word < Words::kChunk; ++word, weight += lanes) {
          Lanes w[kVectors];
          DYNVO_UNROLL
          for (int v = 0; v < kVectors; ++v) w[v] = load(weight + v * kLanes);
          DYNVO_UNROLL
          for (int t = 0; t < kTiles; ++t) {
            // As an integer, since arithmetic would spoil a pair of bfloat16.
            const Lanes value = (Lanes)(Indices{} + load<int32_t>(from + t * Words::kChunk + word));
            DYNVO_UNROLL
            for (int v = 0; v < kVectors; ++v) sums[t][v] = Words::accumulate(sums[t][v], w[v], value);
          }
        }
      }
      DYNVO_UNROLL
      for (int t = 0; t < kTiles; ++t) {
        DYNVO_UNROLL
        for (int v = 0; v < kVectors; ++v) products[first + t][v] = sums[t][v];
      }
    }
  }

  // Where a pixel lies in the output, and in the maps that go into it.
  struct Pixel {
    float* output;
    const float *plus, *gate, *kept;
  };

  DYNVO_INLINE Pixel pixel_at(int y, int x) const {
    return {output + (size_t(y) * width + x) * outputs, plus.at(y, x), gate.at(y, x), kept.at(y, x)};
  }

  // Four pixels' sums, from the bias to the output. Their chains of steps are independent, and so overlap.
  template <class Span> DYNVO_INLINE void finish(Lanes* sums, const Pixel* __restrict pixels, Span span) const {
    const auto each = [&](auto step) {
      DYNVO_UNROLL
      for (int p = 0; p < 4; ++p) sums[p] = step(sums[p], pixels[p]);
    };
    each([&](Lanes v, const Pixel&) { return v + load(bias + span.first); });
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
    for (int p = 3; p >= 0; --p) span.store(pixels[p].output, sums[p]);
  }

  template <int kVectors> void make_outputs(const float* gathered, const Pixel* pixels, int channel) const {
    constexpr int kPoints = kWinograd ? 16 : 1;
    Lanes products[kPoints][kBlock][kVectors];
    const int count = taps / kPoints * chunks;
    for (int n = 0; n < kPoints; ++n)
      multiply<kVectors>(gathered + n * count * kStep, weights + n * count * Words::kChunk * lanes + channel, count,
                         products[n]);
    for (int t = 0; t < kBlock; t += kWinograd ? 1 : 4, pixels += 4) {
      for (int v = 0; v < kVectors; ++v) {
        Lanes sums[4];
        if constexpr (kWinograd) {
          Lanes half[2][4];
          DYNVO_UNROLL
          for (int c = 0; c < 4; ++c) {
            const Lanes b = products[4 + c][t][v], e = products[8 + c][t][v];
            half[0][c] = products[c][t][v] + b + e, half[1][c] = b - e - products[12 + c][t][v];
          }
          for (int r : {0, 1})
            sums[2 * r] = half[r][0] + half[r][1] + half[r][2], sums[2 * r + 1] = half[r][1] - half[r][2] - half[r][3];
        } else {
          for (int p = 0; p < 4; ++p) sums[p] = products[0][t + p][v];
        }
        at_span(channel + v * kLanes, outputs, [&](auto span) { finish(sums, pixels, span); });
      }
    }
  }

  void run(int threads) const {
#pragma omp parallel num_threads(threads)
    {
      float* gathered = scratch<float>(taps * chunks * kStep);
#pragma omp for nowait
      for (int first = 0; first < tiles; first += kBlock) {
        Pixel pixels[4 * kBlock];
        for (int t = 0, row = first / columns, column = first % columns; t < kBlock; ++t) {
          const int y = start_of(row), x = start_of(column);
          gather_tile(y, x, gathered + t * Words::kChunk);
          if constexpr (kWinograd) {  // a pixel outside the map falls on one inside, which is stored after it
            const int low = y + (y + dilation < height) * dilation, right = x + (x + dilation < width) * dilation;
            for (int p = 0; p < 4; ++p) pixels[4 * t + p] = pixel_at(p / 2 ? low : y, p % 2 ? right : x);
          } else {
            pixels[t] = pixel_at(y, x);
          }
          // The last block repeats the last tile.
          if (first + t + 1 < tiles && ++column == columns) ++row, column = 0;
        }
        for (int channel = 0, vectors; channel < lanes; channel += vectors * kLanes) {
          const int left = (lanes - channel) / kLanes;
          vectors = left == 4 ? 2 : std::min(left, 3);
          if (vectors == 3) make_outputs<3>(gathered, pixels, channel);
          else if (vectors == 2) make_outputs<2>(gathered, pixels, channel);
          else make_outputs<1>(gathered, pixels, channel);
        }
      }
    }
  }
};

template <class Words> void run(const Layer& layer, int threads) {
  require(layer.stride > 0 && layer.dilation > 0, "the stride and the dilation must be positive");
  if (layer.weights.shape(0) == 16) Convolution<Words, true>(layer).run(threads);
  else Convolution<Words, false>(layer).run(threads);
}

inline void forward(Map::Given input, In<-1, -1, -1> weights, In<-1> bias, bool halves, int stride, int dilation,
                    Map::Given plus, int activation, int activated, Map::Given gate, Map::Given kept,
                    Out<1, -1, -1, -1> output, int threads) {
  const Layer layer{input, weights, bias, stride, dilation, plus, activation, activated, gate, kept, output};
#if defined(__AVX512F__)
  if (halves) return run<Halves>(layer, threads);
#endif
  require(!halves, "bfloat16 needs AVX-512");
  run<Singles>(layer, threads);
}

}  // namespace dynvo::convolve
