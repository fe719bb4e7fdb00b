// Python's view of the network's kernels.
#include "../common/bindings.h"
#include "convolve.h"
#include "dense_se3.h"
#include "induced.h"
#include "lite.h"
#include "lookup16.h"
#include "patches.h"

namespace dynvo {

using Triples = In<-1, -1, -1, 3>;

static void dense_se3_forward(In<-1, -1, -1, 7> field, Triples points, Triples target, Triples confidence,
                              In<-1, -1, -1, -1> embedding, In<-1, 4> intrinsics, int radius, bool exact,
                              Out<-1, -1, -1, 6> step, Out<-1, -1, -1, 21> hessian, Out<-1, -1, -1, 7> moved,
                              int threads) {
  dense_se3::forward({field, points, target, confidence, embedding, intrinsics, radius, exact}, step, hessian, moved,
                     threads);
}

static void dense_se3_step(In<-1, -1, -1, 7> field, Triples points, Triples target, Triples confidence,
                           In<-1, -1, -1, -1> embedding, In<-1, 4> intrinsics, int radius, bool thinned,
                           Out<-1, -1, -1, 6> step, Out<-1, -1, -1, 7> moved, int threads) {
  dense_se3::forward({field, points, target, confidence, embedding, intrinsics, radius, true, thinned}, step, {}, moved,
                     threads);
}

static void dense_se3_backward(In<-1, -1, -1, 7> field, Triples points, Triples target, Triples confidence,
                               In<-1, -1, -1, -1> embedding, In<-1, 4> intrinsics, int radius, bool exact,
                               In<-1, -1, -1, 6> step, In<-1, -1, -1, 21> hessian, In<-1, -1, -1, 6> by_step,
                               Out<-1, -1, -1, 3> by_target, Out<-1, -1, -1, 3> by_confidence,
                               Out<-1, -1, -1, -1> by_embedding, int threads) {
  dense_se3::backward({field, points, target, confidence, embedding, intrinsics, radius, exact}, step, hessian, by_step,
                      by_target, by_confidence, by_embedding, threads);
}

static void run_calls(const std::vector<const Call*>& calls, int threads) {
  require(std::find(calls.begin(), calls.end(), nullptr) == calls.end(), "a call is None");
  for (const Call* call : calls) call->run(threads, nullptr);
}

void bind_network(nanobind::module_& m) {
  define(m, "has_int16", convolve::has_int16);
  define(m, "run_calls", run_calls, "calls", "threads");
  define(m, "dense_se3_backward", dense_se3_backward, "field", "points", "target", "confidence", "embedding",
         "intrinsics", "radius", "exact", "step", "hessian", "by_step", "by_target", "by_confidence", "by_embedding",
         "threads");
  define(m, "lookup_backward", lookup::backward, "features", "levels", "at", "by_samples", "by_features", "by_levels",
         "threads");
  replayable(m, "dense_se3_step", dense_se3_step, "field", "points", "target", "confidence", "embedding", "intrinsics",
             "radius", "thinned", "step", "moved", "threads");
  define(m, "dense_se3_forward", dense_se3_forward, "field", "points", "target", "confidence", "embedding",
         "intrinsics", "radius", "exact", "step", "hessian", "moved", "threads");
  replayable(m, "lookup_forward", lookup::forward, "features", "levels", "at", "samples", "threads");
  replayable(m, "correlation_level", lookup::make_level, "features", "number", "level", "threads");
  replayable(m, "lookup_int16", lookup16::forward, "features", "levels", "at", "samples", "threads");
  replayable(m, "correlation_level_int16", lookup16::make_level, "features", "number", "level", "threads");
  replayable(m, "induce", induce, "field", "inverse_depth", "intrinsics", "points", "seen", "motion", "threads");
  replayable(m, "compare_patches", patches::compare, "field", "grey1", "inverse_depth1", "grey2", "inverse_depth2",
             "intrinsics", "cues", "threads");
  replayable(m, "convolve", convolve::forward, "inputs", "input_peaks", "weights", Optional{"scales"}, "bias", "stride",
             "dilation", Optional{"plus"}, "activation", "activated", Optional{"gate"}, Optional{"kept"}, "output",
             "peaks", "threads");
  replayable(m, "copy", lite::copy, "source", "out", "threads");
  replayable(m, "blocks", lite::blocks, "image", "side", "out", "threads");
  replayable(m, "normalised", lite::normalised, "features", "out", "threads");
  replayable(m, "coarse_grid", lite::coarse_grid, "inverse_depth", "scale", "intrinsics", "origin",
             "coarse_inverse_depth", "coarse_intrinsics", "threads");
  replayable(m, "with_depth", lite::with_depth, "trunk", "inverse_depth", "out", "threads");
  replayable(m, "in_metres", lite::in_metres, "field", "scale", "out", "threads");
  replayable(m, "with_cues", lite::with_cues, "motion", "cues", "scale", "out", "threads");
  replayable(m, "targets", lite::targets, "seen", "motion", "revision", "logits", "target", "confidence", "threads");
}

}  // namespace dynvo
