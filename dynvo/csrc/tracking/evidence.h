// Whether each cell moves: the network says so, and the cell's own pixels bear it out. See segmentation/evidence.py.
#pragma once

#include <tuple>

#include "../network/patches.h"
#include "flow.h"

namespace dynvo::evidence {

enum Row {
  kResidual = 0,
  kResidualNorm = 3,
  kGain,
  kMoves,
  kWorldPatch,
  kOwnPatch = kWorldPatch + patches::kCues,
  kRows = kOwnPatch + patches::kCues
};
constexpr float kSlip = 0.7f;  // deviations of the flow by which even the right motion misses
constexpr float kUsualMiss = 0.7f, kMaxNoiseScale = 4;

// How cells' pixels match the previous frame under some motion. `slip` is in pixels.
struct PatchFit {
  Lanes cost;      // like a negative log-likelihood, up to a constant for each cell
  Indices hidden;  // it was out of view, or behind something else
  Indices textured, matches;

  PatchFit(const Lanes* cues, Lanes cell_inverse_depth, float noise, Lanes slip) {
    // Variances, over that of the noise.
    const Lanes texture = exponential(4 * cues[3]) + exponential(4 * cues[4]), error = exponential(4 * cues[6]);
    const Lanes nearer = cues[2] / (noise + (0.002f + 0.012f * slip) * cell_inverse_depth);
    cost = natural_log(error + 1 + slip * slip * texture) + 0.5f * natural_log(1 + nearer * nearer);
    hidden = (cues[8] < 0.5f) | (cues[2] > depth_edge(noise, cell_inverse_depth));
    textured = texture > 12, matches = (error < 4 + 0.6f * texture) & (abs(nearer) < 4) & ~hidden;
  }
};

// The median of `misses` by these weights, over the usual one, from 1 up to kRoughest.
inline float noise_scale_of(const float* misses, const float* belief, const float* confidence, int count) {
  float low = 1, high = kMaxNoiseScale;
  for (int n = 0; n < 16; ++n) {
    const float middle = (low + high) / 2;
    Lanes above{};
    for_each_span(count, [&](auto span) {
      const Lanes weight = span.load(belief) * span.load(confidence);
      above += span.load(misses) > middle * kUsualMiss ? weight : -weight;
    });
    (sum(above) > 0 ? low : high) = middle;
  }
  return low;
}

// Returns the roughness and the agreement.
inline std::tuple<float, float> weigh(const View& view, const View& previous, In<flow::kRows, -1> given,
                                      In<-1, patches::kCues> own_cues, rigid::GivenMatrix matrix, In<-1> belief,
                                      Out<kRows, -1> out, int threads) {
  const flow::Table table(view, given);
  const Motion<float> motion = rigid::rounded(matrix.data());
  view.require_cells(0, own_cues, belief), view.require_cells(1, out);
  require_alike(2, view.grey, previous.grey);
  for_each_span(view.count, [&](auto span) {
    span.store(&out(kResidualNorm, 0), sqrt(square_length(table.residual(motion, span))));
  });
  const float noise_scale =
      noise_scale_of(&out(kResidualNorm, 0), belief.data(), table.row(flow::kConfidence), view.count);

  const patches::Comparison frames{view.image(), previous.image(), view.k};
  std::atomic<int> textured = 0, matching = 0;
  parallel_steps(view.count, kLanes, threads, [&](int first) {
    const Span<false> span{first, std::min(kLanes, view.count - first)};
    const Lanes slip = kSlip * noise_scale / span.load(table.row(flow::kInverseSigma));
    Lanes cues[patches::kCues];
    const auto fit = [&](Row row) {
      for (int c = 0; c < patches::kCues; ++c) span.store(&out(row + c, 0), cues[c]);
      return PatchFit(cues, span.load(view.cell_inverse_depth()), view.noise, slip);
    };
    frames.write(span, [&](int) { return motion; }, cues);
    const PatchFit world = fit(kWorldPatch);
    for (int c = 0; c < patches::kCues; ++c) cues[c] = gather(own_cues.data() + c, span.numbers() * patches::kCues);
    const PatchFit own = fit(kOwnPatch);
    const Point<Lanes> residual = table.residual(motion, span);
    const Lanes residual_norm = span.load(&out(kResidualNorm, 0)) / noise_scale, better = world.cost - own.cost;
    const Lanes gain = own.hidden ? Lanes{} : world.hidden ? clamp(better, -2, 0.5f) : clamp(better, -2, 2);
    const Lanes column[kWorldPatch] = {residual.x / noise_scale,
                                       residual.y / noise_scale,
                                       residual.z / noise_scale,
                                       residual_norm,
                                       gain,
                                       clamp(residual_norm / 2 - 0.5f, 0, 1) * clamp(gain + 0.3f, 0, 1)};
    for (int r = 0; r < kWorldPatch; ++r) span.store(&out(r, 0), column[r]);
    const Indices counted = world.textured & (lane_numbers() < span.count);
    textured -= sum(to_lanes(counted)), matching -= sum(to_lanes(counted & world.matches));
  });
  return {noise_scale, matching / (textured + 10.f)};
}

}  // namespace dynvo::evidence
