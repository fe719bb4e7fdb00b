// The module, and what it says of the CPU.
#ifdef _OPENMP
#include <omp.h>
#endif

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

#ifdef _OPENMP
static int max_threads() { return omp_get_max_threads(); }
static void end_threads() { omp_pause_resource_all(omp_pause_soft); }  // the next kernel starts new ones
#else
static int max_threads() { return 1; }
static void end_threads() {}
#endif

// A barrier and nothing else, so that its time shows whether each thread has a core.
static void barrier(int threads) {
#pragma omp parallel num_threads(threads)
  {
#pragma omp barrier
  }
}

#define DYNVO_DEFINE(name, m) NB_MODULE(name, m)

DYNVO_DEFINE(DYNVO_MODULE, m) {
  m.def("instruction_sets", instruction_sets);
  m.def("has_bfloat16", has_bfloat16);
  m.def("max_threads", max_threads);
  m.def("end_threads", end_threads);
  define(m, "barrier", barrier, "threads");
  m.attr("LANES") = kLanes;
#ifdef _OPENMP
  m.attr("OPENMP") = true;
#else
  m.attr("OPENMP") = false;
#endif
  bind_network(m), bind_images(m), bind_objects(m), bind_direct(m);
}
