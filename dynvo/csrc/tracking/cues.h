// What the cell network is told of each cell. All is in sigmas, pixels or ratios, so that it suits any camera.
// See objects/cell_cues.py.
#pragma once

#include "evidence.h"

namespace dynvo::cues {

constexpr int kCues = 64, kState = 16, kDrift = 5, kSources = 4;

// asinh: linear near 0 and logarithmic far from it, so that outliers stay small.
inline Lanes squashed(Lanes x) {
  const Lanes size = clamp(abs(x), 0, 1e4f), value = 0.5f * natural_log(size + sqrt(size * size + 1));
  return x < 0 ? -value : value;
}

// By how much points are nearer than all that a view saw round their places (above 0: it saw through them),
// or further than all of it (below 0: they were hidden). In 1/metres; 0 where it has no depth.
inline Lanes free_space(const View& view, const Point<Lanes>& at) {
  const In<-1, -1>& coarse = view.inverse_depths[1];
  const Sampler place = Level(coarse, view.width).at(at.x, at.y);
  const Corners seen = place.corners(coarse.data());
  const Lanes apart = max(at.z - seen.maximum(), Lanes{}) + min(at.z - seen.minimum(), Lanes{});
  return seen.minimum() > 0 ? apart * place.inside : Lanes{};
}

struct Given {
  const View &view, &previous, &old;
  flow::Table table;
  Motion<float> to_previous, to_old;  // the world's motions
  In<evidence::kRows, -1> evidence;
  In<-1, -1> embedding, sigma, members;
  std::array<float, 3> ground;
  float noise_scale, interval, mean_inverse_depth;

  // The previous frame's four cells round where each cell was, weighted bilinearly if they show its surface.
  template <class Span> void trace(Span span, Indices* sources, Lanes* weights) const {
    const Point<Lanes> seen = table.triple(flow::kSeen, span);
    const Sampler place((seen.x - kCentre) / kCell, (seen.y - kCentre) / kCell, view.rows, view.columns);
    Lanes total = splat<Lanes>(0.05f);
    for (int n = 0; n < kSources; ++n) {
      sources[n] = place.index + n / 2 * view.columns + n % 2;
      const Lanes share = (n % 2 ? place.x : 1 - place.x) * (n / 2 ? place.y : 1 - place.y) + 0.02f;
      const Indices alike = view.same_surface(gather(previous.cell_inverse_depth(), sources[n]), seen.z);
      total += weights[n] = alike ? share : Lanes{};
    }
    for (int n = 0; n < kSources; ++n) weights[n] /= total;
  }

  // `drift` comes as the residual's sum over earlier frames, and gains this frame's.
  template <class Span> void describe(Span span, Lanes* drift, Lanes traced, Lanes* cue) const {
    const auto add = [&](Lanes value) { *cue++ = value; };
    const auto length = [](Lanes x, Lanes y) { return sqrt(x * x + y * y); };
    const auto row = [&](int r) { return span.load(&evidence(r, 0)); };
    const Point<Lanes> point = table.triple(flow::kPoint, span), seen = table.triple(flow::kSeen, span);
    const Point<Lanes> moved = to_previous(point), still = projected(moved, view.k);
    const Lanes u = span.load(&view.cells(0, 0)), v = span.load(&view.cells(1, 0));
    const Lanes d = span.load(view.cell_inverse_depth()), per_sigma = 1 / (view.noise + 0.004f * d);

    // The cell's own motion less the world's, now and summed over frames.
    const Lanes residual[3] = {seen.x - still.x, seen.y - still.y, (seen.z - still.z) * per_sigma};
    for (int c = 0; c < 3; ++c) add(squashed(2 * residual[c])), add(squashed(drift[c] += residual[c]));
    add(squashed(row(evidence::kResidualNorm))), add(squashed(length(drift[0], drift[1])));

    // A wrong depth can only move a static point along its epipolar line, by a share of its parallax.
    const auto& m = to_previous.m;
    const Point<Lanes> far = projected(Point<Lanes>{moved.x - m[0][3], moved.y - m[1][3], moved.z - m[2][3]}, view.k);
    const Lanes across = still.x - far.x, down = still.y - far.y, parallax = length(across, down) + 1e-3f;
    const Lanes along = (residual[0] * across + residual[1] * down) / parallax;
    add(squashed(2 * along)), add(squashed(2 * abs(residual[0] * down - residual[1] * across) / parallax));
    add(squashed(parallax)), add(clamp(along / (parallax + 0.2f), -2, 2));
    add(squashed(length(still.x - u, still.y - v) / 2));

    // How its pixels fit: the previous frame by the world's motion and by its own, and the old frame as static.
    Lanes then[patches::kCues];
    patches::Comparison{view.image(), old.image(), view.k}.write(span, [&](int) { return to_old; }, then);
    const auto world = [&](int c) { return row(evidence::kWorldPatch + c); };
    const auto own = [&](int c) { return row(evidence::kOwnPatch + c); };
    add(world(3)), add(world(4)), add(world(6)), add(world(7)), add(world(8)), add(world(9));
    add(squashed(2 * length(world(0), world(1)))), add(squashed(world(2) * per_sigma));
    add(own(6)), add(own(9)), add(squashed(own(2) * per_sigma)), add(row(evidence::kGain) / 2);
    add(then[6]), add(then[8]), add(then[9]), add(squashed(then[2] * per_sigma));
    add(squashed(free_space(previous, still) * per_sigma));
    const Point<Lanes> long_ago = projected(to_old(point), view.k);
    add(squashed(free_space(old, long_ago) * per_sigma));

    // Where it lies, and how well its depth is known.
    add(0.5f * natural_log(d / mean_inverse_depth)), add(squashed(d / view.noise) - 2);
    add(squashed(4.f * kCell / view.k.fx * point.z));
    const float per_height = std::hypot(ground[0], ground[1], ground[2]);
    const Lanes height = 1 - ground[0] * point.x - ground[1] * point.y - ground[2] * point.z;
    add(per_height > 0 ? squashed(3 / per_height * height) : splat<Lanes>(-1));
    add(to_lanes(span.load(view.measured.data()))), add(traced);
    Lanes best{};  // by how much some cluster explains it better than the world's motion
    for (size_t n = 0; n < members.shape(0); ++n) best = max(span.load(&members(n, 0)), best);
    const Lanes miss = row(evidence::kResidualNorm) * row(evidence::kResidualNorm) / 4;
    add(best - 1 / (1 + miss * miss));
    const Indices cell = span.numbers(), r = truncate((to_lanes(cell) + 0.5f) / float(view.columns));
    const Indices column = cell - r * view.columns,
                  centre = (r * kCell + kCentre) * view.width + column * kCell + kCentre;
    Lanes inflation{};
    for (int n = 0; n < 4 && sigma.is_valid(); ++n)
      inflation += gather(sigma.data(), centre + (n / 2 * 4 - 2) * view.width + (n % 2 * 4 - 2));
    add(squashed(inflation / (4 * view.noise)));
    add(splat<Lanes>(std::log(noise_scale))), add(splat<Lanes>(0.5f * std::log(std::clamp(20 * interval, 0.2f, 10.f))));

    // How it differs from the cells to its right and below it.
    for (int n : {4, 6}) {
      const Indices other = view.neighbour(r, column, n);
      const auto step = [&](const float* values, Indices i, Indices j) {
        return gather(values, i) - gather(values, j);
      };
      const Lanes beside = gather(view.cell_inverse_depth(), other);
      add(squashed((beside - d) / (view.noise + 0.015f * (beside + d))));
      add(squashed(length(step(&evidence(0, 0), cell, other), step(&evidence(1, 0), cell, other))));
      Lanes distance{};
      for (int c = 0, channels = embedding.shape(1); c < channels; ++c) {
        const Lanes apart = step(embedding.data() + c, cell * channels, other * channels);
        distance += apart * apart;
      }
      add(distance / (1 + distance));
    }
    add(splat<Lanes>(1));  // which the padding lacks, so the network can tell the image's border

    // The cell's motion is smoothed with its neighbours', which hides a thin mover. These are its pixels' own word:
    // their Lucas-Kanade step from the world's motion, now and summed over frames, and the network's raw match.
    const Point<Lanes> match = table.triple(flow::kMatch, span);
    const auto off_line = [&](Lanes x, Lanes y) { return squashed(2 * abs(x * down - y * across) / parallax); };
    for (int c : {0, 1}) add(squashed(3 * world(c))), add(squashed(drift[3 + c] += world(c) * world(8)));
    add(squashed(2 * (match.x - still.x))), add(squashed(2 * (match.y - still.y)));
    add(off_line(drift[3], drift[4])), add(squashed((drift[3] * across + drift[4] * down) / parallax));
    add(off_line(drift[0], drift[1])), add(2 * span.load(table.row(flow::kConfidence))), add(then[7]);

    // Patches leave out their mean brightness, which is all that a blank mover changes.
    const auto log_ratio = [](Lanes a, Lanes b) { return squashed(8 * natural_log((a + 0.03f) / (b + 0.03f))); };
    const Lanes grey = gather(view.grey.data(), centre);
    const Sampler in_old = Level(old.grey, view.width).at(long_ago.x, long_ago.y);
    add(log_ratio(grey, in_old(old.grey.data())) * in_old.inside);

    // Whether an edge lies on the way to those two neighbours. A slope's depth changes in even steps.
    for (int n : {4, 6}) {
      const Indices stride =
          view.neighbour(r, column, n) == cell ? Indices{} : Indices{} + (n == 4 ? 2 : 2 * view.width);
      Lanes last = d, steepest{};
      for (int step = 1; step <= kCell / 2; ++step) {
        const Lanes next = abs(gather(view.inverse_depth.data(), centre + step * stride));
        steepest = max(steepest, abs(next - last)), last = next;
      }
      add(squashed((steepest - abs(last - d) * (2.f / kCell)) / (view.noise + 0.005f * d)));
      add(abs(log_ratio(grey, gather(view.grey.data(), centre + kCell / 2 * stride))));
    }
  }
};

// `drift` and the first channels of `state` are the previous frame's. The shares `kept` are carried along the flow.
inline void describe(const View& view, const View& previous, const View& old, In<flow::kRows, -1> table,
                     In<evidence::kRows, -1> evidence, In<-1, -1> embedding, In<-1, -1> sigma, In<-1, -1> members,
                     rigid::GivenMatrix to_previous, rigid::GivenMatrix to_old, std::array<float, 3> ground,
                     float noise_scale, float interval, float mean_inverse_depth, std::array<float, 2> kept,
                     In<-1, -1> state, In<-1, kDrift> drift, Out<-1, kDrift> new_drift,
                     Array<int32_t, -1, kSources> sources, Out<-1, kSources> weights, Out<-1, kCues + kState> cues,
                     int threads) {
  require_alike(2, view.grey, previous.grey, old.grey);
  require(state.shape(1) >= kState, "the state has too few channels");
  if (sigma.is_valid()) require_alike(2, view.grey, sigma);
  view.require_cells(0, embedding, state, drift, new_drift, sources, weights, cues);
  view.require_cells(1, evidence, members);
  const Given given{view,
                    previous,
                    old,
                    {view, table},
                    rigid::rounded(to_previous.data()),
                    rigid::rounded(to_old.data()),
                    evidence,
                    embedding,
                    sigma,
                    members,
                    ground,
                    noise_scale,
                    interval,
                    mean_inverse_depth};
  parallel_steps(view.count, kLanes, threads, [&](int first) {
    const Span<false> span{first, std::min(kLanes, view.count - first)};
    Indices from[kSources];
    Lanes shares[kSources], sums[kDrift] = {}, traced{}, columns[kCues];
    given.trace(span, from, shares);
    for (int n = 0; n < kSources; ++n) {
      traced += shares[n];
      for (int c = 0; c < kDrift; ++c) sums[c] += kept[0] * shares[n] * gather(drift.data() + c, from[n] * kDrift);
    }
    given.describe(span, sums, traced, columns);
    for (Lanes& column : columns) column = clamp(column, -8, 8);  // NaN too
    for (int c = 0; c < kCues; c += 4)
      scatter_four(&cues(first, c), kCues + kState, span.count, load<Quad>(columns + c));
    for (int l = 0; l < span.count; ++l) {
      for (int c = 0; c < kDrift; ++c) new_drift(first + l, c) = clamp(sums[c][l], -1e3f, 1e3f);
      for (int n = 0; n < kSources; ++n) sources(first + l, n) = from[n][l], weights(first + l, n) = shares[n][l];
      Floats<kState> carried{};
      for (int n = 0; n < kSources; ++n)
        carried += kept[1] * shares[n][l] * load<Floats<kState>>(&state(from[n][l], 0));
      store(&cues(first + l, kCues), carried);
    }
  });
}

}  // namespace dynvo::cues
