// A stand-in for NVIDIA's driver library that runs the CUDA kernels' own source on the host.
// Blocks run one after another. A block's threads are fibres, which take turns from barrier to barrier.
#include <ucontext.h>

#include <cstddef>
#include <cstdlib>
#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(threads)
#define __shared__ static

struct Index { unsigned x, y, z; };
static Index threadIdx, blockIdx, blockDim, gridDim;

static float atomicAdd(float* place, float value) { return std::exchange(*place, *place + value); }
static void __syncthreads();

#include "cuda/kernels.cu"

namespace {

enum Status { kSuccess = 0, kInvalidValue = 1, kInvalidContext = 201, kNotFound = 500, kLaunchFailed = 719 };

// ---- Threads ----

constexpr int kMaxThreads = 1024, kStack = 1 << 16;
using Jump = void* [5];

struct Fibre { Jump resume; bool finished; } fibres[kMaxThreads];
Jump scheduler;
std::function<void()> body;
bool backwards;  // a kernel that lacks a barrier gives another result when its threads run in the other order

// swapcontext would make a system call at every barrier.
__attribute__((noinline)) void jump(Jump to) { __builtin_longjmp(to, 1); }
__attribute__((noinline)) void switch_to(Jump from, Jump to) {
  if (!__builtin_setjmp(from)) jump(to);
}

void live() {
  for (Fibre& me = fibres[threadIdx.x];; body()) {
    me.finished = true;
    switch_to(me.resume, scheduler);
    me.finished = false;
  }
}

__attribute__((noinline)) void start_fibre() {
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack = {std::malloc(kStack), 0, kStack};
  makecontext(&context, live, 0);
  if (!__builtin_setjmp(scheduler)) setcontext(&context);
}

// False if some threads wait at a barrier that others have ended without.
bool run_block() {
  for (static unsigned started = 0; started < blockDim.x; ++started) threadIdx.x = started, start_fibre();
  for (;;) {
    unsigned finished = 0;
    for (unsigned n = 0; n < blockDim.x; ++n) {
      threadIdx.x = backwards ? blockDim.x - 1 - n : n;
      switch_to(scheduler, fibres[threadIdx.x].resume);
      finished += fibres[threadIdx.x].finished;
    }
    if (finished) return finished == blockDim.x;
  }
}

// ---- Kernels, with their arguments read as the driver does: by the types that they declare ----

using Kernel = std::function<void(void**)>;

template <class... A, size_t... N> void call(void (*kernel)(A...), void** arguments, std::index_sequence<N...>) {
  kernel(*static_cast<A*>(arguments[N])...);
}

template <class... A> Kernel wrap(void (*kernel)(A...)) {
  return [=](void** arguments) { call(kernel, arguments, std::index_sequence_for<A...>{}); };
}

#define KERNEL(space, name) {#name, wrap(space::name)}
#define DENSE_SE3(width) KERNEL(dynvo::dense_se3, dense_se3_forward_##width), KERNEL(dynvo::dense_se3, dense_se3_backward_##width)

std::map<std::string, Kernel> kernels{
    DENSE_SE3(8), DENSE_SE3(16), DENSE_SE3(32), DENSE_SE3(64), KERNEL(dynvo::dense_se3, dense_se3_adjoint),
    KERNEL(dynvo::lookup, lookup_forward), KERNEL(dynvo::lookup, lookup_backward), KERNEL(dynvo, induce),
    KERNEL(dynvo::patches, compare_patches), KERNEL(dynvo::laplacian, laplacian_solve)};

thread_local std::vector<void*> contexts;
void* last_stream;

int in_context() { return contexts.size() == 1 && contexts[0] == &kernels ? kSuccess : kInvalidContext; }

}  // namespace

static void __syncthreads() { switch_to(fibres[threadIdx.x].resume, scheduler); }

extern "C" {

void run_backwards(int wanted) { backwards = wanted; }
bool was_launched_on(void* stream) { return stream == last_stream; }

int cuInit(unsigned flags) { return flags ? kInvalidValue : kSuccess; }
int cuDeviceGet(int* device, int number) { return *device = number, kSuccess; }
int cuDevicePrimaryCtxRetain(void** context, int) { return *context = &kernels, kSuccess; }
int cuCtxPushCurrent_v2(void* context) { return contexts.push_back(context), kSuccess; }
int cuCtxPopCurrent_v2(void** context) { return *context = contexts.back(), contexts.pop_back(), kSuccess; }
int cuModuleLoadData(void** module, const void*) { return *module = &kernels, in_context(); }

int cuGetErrorName(int status, const char** name) {
  *name = status == kInvalidValue ? "CUDA_ERROR_INVALID_VALUE" : status == kNotFound ? "CUDA_ERROR_NOT_FOUND" : nullptr;
  return *name ? kSuccess : kInvalidValue;
}

int cuModuleGetFunction(Kernel** function, void* module, const char* name) {
  if (module != &kernels || !kernels.count(name)) return kNotFound;
  return *function = &kernels[name], in_context();
}

int cuLaunchKernel(Kernel* kernel, unsigned across, unsigned down, unsigned deep, unsigned x, unsigned y, unsigned z,
                   unsigned shared, void* stream, void** arguments, void** extra) {
  if (in_context()) return in_context();
  if (!across || !down || !deep || down > 65535 || deep > 65535) return kInvalidValue;
  if (!x || x > kMaxThreads || y != 1 || z != 1 || shared || extra) return kInvalidValue;
  gridDim = {across, down, deep}, blockDim = {x, y, z}, last_stream = stream;
  body = [=] { (*kernel)(arguments); };
  for (unsigned n = 0, count = across * down * deep; n < count; ++n) {
    const unsigned block = backwards ? count - 1 - n : n;
    blockIdx = {block % across, block / across % down, block / across / down};
    if (!run_block()) return kLaunchFailed;
  }
  return kSuccess;
}

}
