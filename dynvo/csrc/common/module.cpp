// The module, and what it says of the CPU.
#include "bindings.h"
#include "lanes.h"

using namespace dynvo;

static std::vector<std::string> instruction_sets() {
  std::vector<std::string> sets{"baseline"};
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) sets.push_back("avx2");
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512vl"))
    sets.push_back("avx512");
#endif
  return sets;
}

static bool has_bfloat16() {
#if defined(__x86_64__)
  return __builtin_cpu_supports("avx512bf16");
#else
  return false;
#endif
}

// One call that runs these in that `order`, on other arrays, which it keeps alive.
static Call relocated(std::vector<const Call*> calls, std::vector<size_t> order, std::vector<In<-1>> from,
                      std::vector<In<-1>> to) {
  const auto same_size = [](const auto& a, const auto& b) { return a.size() == b.size(); };
  require(std::equal(from.begin(), from.end(), to.begin(), to.end(), same_size), "the arrays' sizes differ");
  require(std::find(calls.begin(), calls.end(), nullptr) == calls.end(), "a call is None");
  const auto run = [calls, order, relocation = Relocation{from, to}](int threads, const Relocation*) {
    for (size_t n : order) calls.at(n)->run(threads, &relocation);
  };
  return {run, owners_of(to)};
}

// Calls that run on another thread. See `beside` in runtime/native.py.
static void bind_background(nanobind::module_& m) {
  nanobind::class_<Call>(m, "Call");
  m.def("relocated", relocated, nanobind::arg("calls"), nanobind::arg("order"), nanobind::arg("old").noconvert(),
        nanobind::arg("new").noconvert(), nanobind::keep_alive<0, 1>());
  const auto start = [](Background* self, std::vector<const Call*> calls, int threads) {
    require(std::find(calls.begin(), calls.end(), nullptr) == calls.end(), "a call is None");
    new (self) Background(
        [=] {
          for (const Call* call : calls) call->run(threads, nullptr);
        },
        threads);
  };
  nanobind::class_<Background>(m, "Background")
      .def("__init__", start, nanobind::arg("calls"), nanobind::arg("threads"), nanobind::keep_alive<1, 2>())
      .def("wait", &Background::wait, nanobind::call_guard<nanobind::gil_scoped_release>());
}

#define DYNVO_DEFINE(name, m) NB_MODULE(name, m)

DYNVO_DEFINE(DYNVO_MODULE, m) {
  find_numpy();
  m.def("instruction_sets", instruction_sets);
  m.def("has_bfloat16", has_bfloat16);
  m.attr("LANES") = kLanes;
  bind_background(m), bind_network(m), bind_images(m), bind_objects(m), bind_direct(m);
}
