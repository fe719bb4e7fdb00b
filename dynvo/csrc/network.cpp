// Python's view of the network's kernels.
#include "bindings.h"
#include "convolve.h"
#include "dense_se3.h"
#include "induced.h"
#include "lite.h"
#include "lookup.h"
#include "patches.h"

void dynvo::bind_network(nanobind::module_& m) {
  using Triples = In<-1, -1, -1, 3>;
  m.def(
      "dense_se3_forward",
      [](In<-1, -1, -1, 7> field, Triples points, Triples target, Triples confidence, In<-1, -1, -1, -1> embedding,
         In<-1, 4> intrinsics, int radius, bool exact, Out<-1, -1, -1, 6> step, Out<-1, -1, -1, 21> hessian,
         Out<-1, -1, -1, 7> moved, int threads) {
        dense_se3::forward({field, points, target, confidence, embedding, intrinsics, radius, exact}, step, hessian,
                           moved, threads);
      },
      kUnlocked);
  m.def(
      "dense_se3_backward",
      [](In<-1, -1, -1, 7> field, Triples points, Triples target, Triples confidence, In<-1, -1, -1, -1> embedding,
         In<-1, 4> intrinsics, int radius, bool exact, In<-1, -1, -1, 6> step, In<-1, -1, -1, 21> hessian,
         In<-1, -1, -1, 6> by_step, Out<-1, -1, -1, 3> by_target, Out<-1, -1, -1, 3> by_confidence,
         Out<-1, -1, -1, -1> by_embedding, int threads) {
        dense_se3::backward({field, points, target, confidence, embedding, intrinsics, radius, exact}, step, hessian,
                            by_step, by_target, by_confidence, by_embedding, threads);
      },
      kUnlocked);
  m.def("lookup_forward", lookup::forward, kUnlocked);
  m.def("lookup_backward", lookup::backward, kUnlocked);
  m.def("induce", induce, kUnlocked);
  m.def("compare_patches", patches::compare, kUnlocked);
  m.def("correlation_level", lookup::make_level, kUnlocked);
  m.def("convolve", convolve::forward, kAny, kAny, kAny, kAny, kAny, kAny, kOptional, kAny, kAny, kOptional, kOptional,
        kAny, kAny, kUnlocked);
  m.def("blocks", lite::blocks, kUnlocked);
  m.def("normalised", lite::normalised, kUnlocked);
  m.def("coarse_grid", lite::coarse_grid, kUnlocked);
  m.def("with_depth", lite::with_depth, kUnlocked);
  m.def("in_metres", lite::in_metres, kUnlocked);
  m.def("with_cues", lite::with_cues, kUnlocked);
  m.def("targets", lite::targets, kUnlocked);
}
