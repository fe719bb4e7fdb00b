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

static void meet(int threads) {
#pragma omp parallel num_threads(threads)
  {
#pragma omp barrier
  }
}

#define DYNVO_DEFINE(name, m) NB_MODULE(name, m)

DYNVO_DEFINE(DYNVO_MODULE, m) {
  m.def("instruction_sets", instruction_sets);
  m.def("has_bfloat16", has_bfloat16);
  define(m, "meet", meet, "threads");
  m.attr("LANES") = kLanes;
#ifdef _OPENMP
  m.attr("OPENMP") = true;
#else
  m.attr("OPENMP") = false;
#endif
  bind_network(m), bind_images(m), bind_objects(m), bind_direct(m);
}
