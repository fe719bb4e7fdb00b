// Whole-pixel disparities of a rectified pair, by semi-global matching of census codes. See depth/stereo.py.
//
// Images are turned on their side, so that the lanes run down a column. Then no path, along a row or a
// diagonal, has to look across lanes for its least cost. The image is cut into tiles whose costs fit the cache.
// With a step of 2, only the left image's odd rows and columns are matched, though their codes look at all pixels.
#pragma once

#include "filters.h"

namespace dynvo::stereo {

constexpr int kBytes = 4 * kLanes;
using Bytes = Pack<uint8_t, kBytes>;
using Words = Pack<uint32_t, kLanes>;
using Grey = Array<const uint8_t, -1, -1>;

constexpr int kPlanes = 3, kRim = 3;    // bytes of a code, and how far it looks
constexpr int kTall = 256, kWide = 80;  // the most rows that a tile holds, and columns that it decides
constexpr int kLead = 12;               // pixels before those that a tile decides, for the paths to settle
constexpr int kDown = 64 * 7;           // bytes for a path's costs at one disparity; an odd count of lines
constexpr int kSlide = 128;             // room in those for a diagonal path to slide
constexpr int kSquare = 16;             // the side of the squares by which images are turned
constexpr uint8_t kUnknown = 8;         // the cost of a match outside the right image
constexpr uint8_t kFar = 128;           // more than any path's cost

// After the three paths come the matching costs alone, summed over the last eight pixels or so. They show a
// repeated pattern, which the paths' penalties would hide.
constexpr int kLocal = 3;

struct Penalties {
  int step, jump, edge;
};  // for a change of one pixel, of more, and of more across an edge

inline Bytes bytes(int value) { return Bytes{} + uint8_t(value); }
inline Bytes halved(Bytes b) { return (Bytes)((Words)b >> 1 & 0x7f7f7f7f); }

// How many bits each byte has.
DYNVO_INLINE Bytes population(Words bits) {
#if defined(__AVX2__)
  const Words table = joined([](int) { return Pack<uint32_t, 4>{0x02010100, 0x03020201, 0x03020201, 0x04030302}; });
  const auto of_nibbles = [&](Words nibbles) {
#if defined(__AVX512F__)
    return (Bytes)_mm512_shuffle_epi8(__m512i(table), __m512i(nibbles & 0x0f0f0f0f));
#else
    return (Bytes)_mm256_shuffle_epi8(__m256i(table), __m256i(nibbles & 0x0f0f0f0f));
#endif
  };
  return of_nibbles(bits) + of_nibbles(bits >> 4);
#elif defined(__aarch64__)
  return (Bytes)vcntq_u8((uint8x16_t)bits);
#else
  bits -= bits >> 1 & 0x55555555;
  bits = (bits & 0x33333333) + (bits >> 2 & 0x33333333);
  return (Bytes)((bits + (bits >> 4)) & 0x0f0f0f0f);
#endif
}

// Bits in which two codes differ. A carry-save adder makes two counts of three.
DYNVO_INLINE Bytes distance(const Bytes* own, const uint8_t* other, size_t plane) {
  const Words a = (Words)own[0] ^ load<Words>(other), b = (Words)own[1] ^ load<Words>(other + plane);
  const Words c = (Words)own[2] ^ load<Words>(other + 2 * plane);
  const Bytes twos = population((a & b) | (c & (a ^ b)));
  return population(a ^ b ^ c) + twos + twos;
}

// An image by columns, with its border repeated: planes of the matched rows, of their codes, and of the rows above
// them.
struct Side {
  int step, height, width, down;  // `height` counts the matched rows
  size_t plane;
  uint8_t* memory;

  static int column_bytes(int height) { return (height + 63) / 64 * 64 + 2 * 64; }
  static size_t size(int height, int width) {
    return (2 + kPlanes) * size_t(column_bytes(height)) * (width + 2 * kRim) + 64;
  }

  Side(const Grey& image, int step, uint8_t* memory)
      : step(step),
        height((image.shape(0) + step - 1) / step),
        width(image.shape(1)),
        down(column_bytes(height)),
        plane(size_t(down) * (width + 2 * kRim)),
        memory(memory) {}

  uint8_t* grey(int x, int y) const { return memory + size_t(x + kRim) * down + 64 + y; }
  uint8_t* code(int x, int y) const { return grey(x, y) + plane; }

  // Of kSquare columns from `first`: the matched rows, or those that are one `above` them.
  void turn(const Grey& image, int first, int above) const {
    const auto grey = [&](int x, int y) { return this->grey(x, y) + above * (1 + kPlanes) * plane; };
    using Row = Pack<uint8_t, kSquare>;
    const int count = std::min(kSquare, width + kRim - first);
    for (int top = 0; top < height; top += kSquare) {
      Row rows[kSquare];
      for (int y = 0; y < kSquare; ++y) {
        const uint8_t* from = &image(std::min<int>((top + y + 1) * step - 1 - above, image.shape(0) - 1), 0);
        if (first >= 0 && first + kSquare <= width) rows[y] = load<Row>(from + first);
        else
          for (int x = 0; x < kSquare; ++x) rows[y][x] = from[std::clamp(first + x, 0, width - 1)];
      }
      transpose(rows);
      for (int x = 0; x < count; ++x) store(grey(first + x, top), rows[x]);
    }
    for (int x = 0; x < count; ++x) {
      uint8_t* to = grey(first + x, 0);
      const Bytes highest = bytes(to[0]), lowest = bytes(to[height - 1]);
      for (int y = -64; y < 0; y += kBytes) store(to + y, highest);
      for (int y = height; y < down - 64; y += kBytes) store(to + std::min(y, down - 64 - kBytes), lowest);
    }
  }

  // A bit for every second pixel of the 7×7 round it: whether that is the darker.
  void encode(int x) const {
    const uint8_t* const own = grey(x, 0);
    const int down = this->down;  // a copy, which no store can alias
    const uint8_t* rows[2 * kRim + 1];
    for (int n = -kRim; n <= kRim; ++n)
      rows[n + kRim] = step == 1 ? own + n : n % 2 ? own + (1 + kPlanes) * plane + (n + 1) / 2 : own + n / 2;
    for (int y = 0, end = height > kTall ? down - 64 : height; y < end; y += kBytes) {  // a band may start anywhere
      const Bytes centre = load<Bytes>(own + y);
      for (int p = 0; p < kPlanes; ++p) {
        Bytes bits{};
        DYNVO_UNROLL
        for (int bit = 0; bit < 8; ++bit) {
          const int n = 2 * (8 * p + bit) + 1;
          bits = bits + bits - (Bytes)(load<Bytes>(rows[n % 7] + (n / 7 - kRim) * down + y) < centre);
        }
        store(code(x, y) + p * plane, bits);
      }
    }
  }
};

// The best cost found so far and its disparity, for each pixel of some columns.
struct Best {
  uint8_t cost[kTall], low[kTall], high[kTall], rival[kTall];  // the rival is the least cost of another disparity
  uint8_t unused[64];                                          // an odd count of lines spreads over the cache's sets
};

struct Tile {
  const Side &left, &right;
  const int reach;
  const Penalties penalties;
  const int top, rows, begin, end;  // the rows that it holds, and the columns that it decides
  const int held = (rows + kBytes - 1) / kBytes * kBytes;
  // By path and disparity, with a guard at each end and then the least. A diagonal's costs stay in place
  // while the rows slide along them.
  uint8_t* const paths = scratch<uint8_t, 1>(4 * (reach + 3) * kDown);
  // By column, rows and disparity: what the sweep to the right leaves for the one back.
  const size_t volume = size_t(kWide / left.step + 2) * reach * held;
  uint8_t *const sums = scratch<uint8_t, 2>(2 * volume), *const costs = sums + volume;

  uint8_t* path(int which, int d) const { return paths + (which * (reach + 3) + d + 1) * kDown; }
  size_t place(int x, int y) const { return ((x - begin) / left.step * held + y) * size_t(reach); }

  // Gives the cost of each disparity, for some rows of column x.
  DYNVO_INLINE auto compare(int x, int y) const {
    const Bytes own[kPlanes] = {load<Bytes>(left.code(x, top + y)), load<Bytes>(left.code(x, top + y) + left.plane),
                                load<Bytes>(left.code(x, top + y) + 2 * left.plane)};
    const uint8_t* other = right.code(x, top + y);
    const size_t plane = right.plane, down = right.down;
    return [=](int d) { return d <= x ? distance(own, other - d * down, plane) : bytes(kUnknown); };
  }

  // Carries three paths into some rows of column x, and calls use(d, its cost, the sum of the paths' costs).
  template <class Cost, class Use>
  DYNVO_INLINE void advance(int x, int way, int steps, int y, Cost cost_of, Use use) const {
    const Bytes grey = load<Bytes>(left.grey(x, top + y)), step = bytes(penalties.step);
    uint8_t* places[3];
    Bytes least[3], ceiling[3], below[3], here[3], next[3];
    for (int p = 0; p < 3; ++p) {
      places[p] = path(p, 0) + y + (p == 0 ? 0 : p == 1 ? steps : kSlide - steps);
      const Bytes before = load<Bytes>(left.grey(x - way * left.step, top + y + (p == 2 ? -1 : p)));
      least[p] = load<Bytes>(places[p] + (reach + 1) * kDown), below[p] = next[p] = bytes(kFar),
      here[p] = load<Bytes>(places[p]);
      ceiling[p] =
          least[p] + (max(grey, before) - min(grey, before) > 12 ? bytes(penalties.edge) : bytes(penalties.jump));
    }
    uint8_t* const locals = path(kLocal, 0) + y;
    for (int d = 0, count = reach; d < count; ++d) {
      const Bytes cost = cost_of(d);
      if (way < 0) {
        const Bytes local = load<Bytes>(locals + d * kDown);
        store(locals + d * kDown, local - (Bytes)((Words)local >> 3 & 0x1f1f1f1f) + cost);
      }
      Bytes sum{};
      DYNVO_UNROLL
      for (int p = 0; p < 3; ++p) {
        const Bytes above = load<Bytes>(places[p] + (d + 1) * kDown);
        const Bytes now = min(min(here[p], ceiling[p]), min(below[p], above) + step) - least[p] + cost;
        store(places[p] + d * kDown, now);
        below[p] = here[p], here[p] = above, next[p] = min(next[p], now), sum += now;
      }
      use(d, cost, sum);
    }
    for (int p = 0; p < 3; ++p) store(places[p] + (reach + 1) * kDown, next[p]);
  }

  template <class Visit> DYNVO_INLINE void sweep(int way, Visit visit) const {
    const int step = left.step, slid = (kWide + kLead) / step + 2;
    for (int p = 0; p < kLocal + (way < 0); ++p)
      for (int d = 0; d < reach + 2; ++d)
        for (int y = p == 2 ? kSlide - slid : 0; y < held + (p == 1 ? slid : p == 2 ? kSlide : 0); y += kBytes)
          store(path(p, d) + y, bytes(d == reach ? kFar : 0));
    const int start =
        way > 0 ? std::max(begin - kLead, 0) + step - 1 : std::min(end + kLead, left.width) / step * step - 1;
    for (int x = start, steps = 0; way > 0 ? x < end : x >= begin; x += way * step, ++steps)
      for (int y = 0; y < rows; y += kBytes)
        if (x < begin || x >= end) advance(x, way, steps, y, compare(x, y), [](int, Bytes, Bytes) {});
        else visit(x, steps, y);
  }

  // For some rows of a column, from their total costs. `theirs` is the right image's column at no disparity.
  DYNVO_INLINE void choose(const uint8_t* totals, int y, Best& ours, Best* theirs) const {
    Bytes best = bytes(255), low{}, high{}, number{};
    for (int first = 0; first < reach; first += 256) {
      const Bytes before = best;
      for (int d = first, last = std::min(first + 256, reach); d < last; ++d, --theirs, number += 1) {
        const Bytes total = load<Bytes>(totals + d * kBytes), other = load<Bytes>(theirs->cost + y);
        low = min(total, best) == best ? low : number, best = min(total, best);
        store(theirs->low + y, min(total, other) == other ? load<Bytes>(theirs->low + y) : number);
        store(theirs->cost + y, min(total, other));
      }
      high = best == before ? high : bytes(first >> 8);
    }
    Bytes own{}, rival = bytes(255), apart = 1 - low;  // from the best, plus 1: its neighbours share its valley
    for (int d = 0; d < reach; ++d, apart += 1) {
      const Bytes local = load<Bytes>(path(kLocal, d) + y);
      own = apart == 1 ? local : own, rival = min(rival, local | (Bytes)(apart <= 2));
    }
    store(ours.cost + y, own), store(ours.rival + y, rival), store(ours.low + y, low), store(ours.high + y, high);
  }

  // `lefts` has the tile's columns, and `rights` those from `reach` before them.
  void match(Best* lefts, Best* rights) const {
    for (int x = 0; x < end - begin + reach; ++x)
      for (int y = 0; y < rows; y += kBytes)
        store(rights[x].cost + y, bytes(255)), store(rights[x].low + y, bytes(255));
    sweep(1, [&](int x, int steps, int y) {
      uint8_t *kept = costs + place(x, y), *totals = sums + place(x, y);
      advance(x, 1, steps, y, compare(x, y),
              [=](int d, Bytes cost, Bytes sum) { store(kept + d * kBytes, cost), store(totals + d * kBytes, sum); });
    });
    sweep(-1, [&](int x, int steps, int y) {
      uint8_t *kept = costs + place(x, y), *totals = sums + place(x, y);
      advance(
          x, -1, steps, y, [=](int d) { return load<Bytes>(kept + d * kBytes); },
          [=](int d, Bytes, Bytes sum) {
            store(totals + d * kBytes, halved(sum) + halved(load<Bytes>(totals + d * kBytes)));
          });
      choose(totals, y, lefts[x - begin], rights + x - begin + reach);
    });
  }
};
static_assert(kWide + 2 + kLead <= kSlide && kSlide + kTall + kBytes <= kDown);

// Of two disparities: their mean, or at an edge the second.
inline Lanes between(Lanes a, Lanes b) { return (min(a, b) >= 0) & (abs(a - b) <= 2) ? (a + b) / 2 : b; }

// -1 where the right image's own best disagrees. A peak ratio is the match's local cost over its rival's, up to 1.
// A pixel that is not matched lies `between` its neighbours.
inline void match(Grey left_image, Grey right_image, int reach, int step, std::array<int, 3> penalties,
                  Out<-1, -1> disparity, Out<-1, -1> peak_ratio, int threads) {
  require_alike(2, left_image, right_image, disparity, peak_ratio);
  require(step == 1 || step == 2, "the step must be 1 or 2");
  const int all_rows = disparity.shape(0), height = (all_rows + step - 1) / step, width = disparity.shape(1);
  require(height > 0 && width >= step && reach > 2 && reach < 1 << 16, "there is nothing to match");
  require(*std::min_element(penalties.begin(), penalties.end()) >= 0 &&
              *std::max_element(penalties.begin(), penalties.end()) <= 255 / 3 - 8 * kPlanes,
          "the penalties do not fit in bytes");
  const size_t size = Side::size(height, width) / 64 * 64;
  uint8_t* memory = scratch<uint8_t>(2 * size + 64);
  const Side sides[2] = {{left_image, step, memory}, {right_image, step, memory + size}};
  const int across = (width + 2 * kWide - 1) / (2 * kWide) * 2;  // even, for two cores
  const int bands = height <= kTall ? 1 : (height + kTall - 2 * kLead - 1) / (kTall - 2 * kLead),
            stride = kWide + step + reach;
  Best *lefts = scratch<Best>(width + (across * stride + width)), *partial = lefts + width,
       *rights = partial + across * stride;
  const auto begin_of = [&](int tile) { return tile < across ? width * tile / across / step * step : width; };
  parallel_steps(width + 2 * kRim, kSquare, threads, [&](int x) {
    for (int above = 0; above < step; ++above)
      sides[0].turn(left_image, x - kRim, above), sides[1].turn(right_image, x - kRim, above);
  });
  parallel_for(width, threads, [&](int x) { sides[0].encode(x), sides[1].encode(x); });
  for (int band = 0; band < bands; ++band) {
    const int first = height * band / bands, last = height * (band + 1) / bands;
    const int top = std::max(first - kLead, 0), rows = std::min(last + kLead, height) - top;
    parallel_for(across, threads, [&](int tile) {
      Tile{sides[0], sides[1], reach,          {penalties[0], penalties[1], penalties[2]},
           top,      rows,     begin_of(tile), begin_of(tile + 1)}
          .match(lefts + begin_of(tile), partial + tile * stride);
    });
    parallel_for(width, threads, [&](int x) {
      for (int y = 0; y < rows; y += kBytes) {
        Bytes best = bytes(255), low{};
        for (int tile = 0; tile < across; ++tile)
          if (x < begin_of(tile + 1) && x + reach >= begin_of(tile)) {
            const Best& part = partial[tile * stride + x + reach - begin_of(tile)];
            low = load<Bytes>(part.cost + y) < best ? load<Bytes>(part.low + y) : low,
            best = min(best, load<Bytes>(part.cost + y));
          }
        store(rights[x].low + y, low);
      }
    });
    parallel_steps(last - first, kLanes, threads, [&](int down) {
      const int y = first + down;
      const Span<true> some{y - top, kLanes};
      const auto read = [&](int column, Lanes& disparities, Lanes& ratio) {
        const int x = std::min(column, width / step * step - 1);
        const Indices d = some.load(lefts[x].low) + 256 * some.load(lefts[x].high);
        const Indices theirs = max(x - d, Indices{}) * int(sizeof(Best)) + some.numbers();
        const Indices is_valid = (d <= x) & (((gather_bytes(rights->low, theirs) - d + 1) & 255) <= 2);
        disparities = to_lanes(d | ~is_valid);
        ratio = min(to_lanes(some.load(lefts[x].cost) + 1) / to_lanes(some.load(lefts[x].rival) + 1), splat<Lanes>(1));
      };
      Lanes before{};  // the matched column before a span
      for_each_span(width, [&](auto columns) {
        Lanes found[kLanes], ratios[kLanes];
        for (int l = step - 1; l < kLanes; l += step) read(columns.first + l, found[l], ratios[l]);
        if (step == 2)
          for (int l = 0; l < kLanes; l += 2) {
            found[l] = between(columns.first + l ? before : found[1], found[l + 1]);
            ratios[l] = ratios[l + 1], before = found[l + 1];
          }
        transpose(found), transpose(ratios);
        for (int l = 0; l < std::min(kLanes, last - y); ++l)
          for (int row = (y + l) * step; row < std::min((y + l + 1) * step, all_rows); ++row)
            columns.store(&disparity(row, 0), found[l]), columns.store(&peak_ratio(row, 0), ratios[l]);
      });
    });
  }
  if (step == 2)
    parallel_for(all_rows / 2 - 1, threads, [&](int y) {
      float* row = &disparity(2 * y + 2, 0);
      for_each_span(width, [=](auto span) { span.store(row, between(span.load(row - width), span.load(row))); });
    });
}

// `sigma` up to a peak ratio of `distinct`, and then more as the ratios round a pixel near 1.
inline void sigmas(In<-1, -1> peak_ratio, float distinct, float sigma, Out<-1, -1> out, int threads) {
  filters::blur_then(peak_ratio, out, threads, [=](Lanes ratio) {
    return sigma * ((1.03f - distinct) / (1.03f - max(ratio, splat<Lanes>(distinct))));
  });
}

}  // namespace dynvo::stereo
