// Python's view of the network's kernels.
#include <functional>

#include "../common/bindings.h"
#include "convolve.h"
#include "dense_se3.h"
#include "induced.h"
#include "lite.h"
#include "lookup.h"
#include "patches.h"

namespace dynvo {
inline namespace DYNVO_MODULE {

// A kernel with its arguments, for a tape.
struct Call {
  std::function<void(int threads)> run;
};

}  // namespace DYNVO_MODULE

// Defines `name`, and `later.name`, which gives a Call instead. The last argument is the number of threads.
template <class... A, class... Extra>
static void define(nanobind::module_& m, const char* name, void (*kernel)(A...), Extra... extra) {
  m.def(name, kernel, extra..., kUnlocked);
  const auto later = [kernel](A... given) {
    return Call{[kernel, arguments = std::tuple<A...>(given...)](int threads) mutable {
      std::get<sizeof...(A) - 1>(arguments) = threads;
      std::apply(kernel, arguments);
    }};
  };
  m.def_submodule("later").def(name, later, extra...);
}

using Triples = In<-1, -1, -1, 3>;

static void dense_se3_forward(In<-1, -1, -1, 7> field, Triples points, Triples target, Triples confidence,
                              In<-1, -1, -1, -1> embedding, In<-1, 4> intrinsics, int radius, bool exact,
                              Out<-1, -1, -1, 6> step, Out<-1, -1, -1, 21> hessian, Out<-1, -1, -1, 7> moved,
                              int threads) {
  dense_se3::forward({field, points, target, confidence, embedding, intrinsics, radius, exact}, step, hessian, moved,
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
  for (const Call* call : calls) call->run(threads);
}

void bind_network(nanobind::module_& m) {
  nanobind::class_<Call>(m, "Call");
  m.def("run_calls", run_calls, kUnlocked);
  m.def("dense_se3_backward", dense_se3_backward, kUnlocked);
  m.def("lookup_backward", lookup::backward, kUnlocked);
  define(m, "dense_se3_forward", dense_se3_forward);
  define(m, "lookup_forward", lookup::forward);
  define(m, "correlation_level", lookup::make_level);
  define(m, "induce", induce);
  define(m, "compare_patches", patches::compare);
  define(m, "convolve", convolve::forward, kAny, kAny, kAny, kAny, kAny, kAny, kOptional, kAny, kAny, kOptional,
         kOptional, kAny, kAny);
  define(m, "blocks", lite::blocks);
  define(m, "normalised", lite::normalised);
  define(m, "coarse_grid", lite::coarse_grid);
  define(m, "with_depth", lite::with_depth);
  define(m, "in_metres", lite::in_metres);
  define(m, "with_cues", lite::with_cues);
  define(m, "targets", lite::targets);
}

}  // namespace dynvo
