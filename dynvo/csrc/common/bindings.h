// How a kernel reaches Python. Kernels take plain arrays and write into the caller's.
// After a change to a kernel's arguments, `make stubs` updates what mypy knows of them.
#pragma once

#include <nanobind/stl/array.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <functional>
#include <memory>

#include "arrays.h"

namespace dynvo {

// The name of an array argument that may be None. The kernel asks the array's `is_valid()`.
struct Optional {
  const char* name;
};

// Whether a kernel can write into an argument of this type.
template <class T> constexpr bool kIsOutput = false;
template <class T, bool kGaps, int... Shape>
constexpr bool kIsOutput<ArrayOf<T, kGaps, Shape...>> = !std::is_const_v<T>;
template <class T> constexpr bool kIsOutput<std::vector<T>> = kIsOutput<T>;
template <class T, size_t kSize> constexpr bool kIsOutput<std::array<T, kSize>> = kIsOutput<T>;

template <class T> constexpr bool kIsArray = false;
template <class T, bool kGaps, int... Shape> constexpr bool kIsArray<ArrayOf<T, kGaps, Shape...>> = true;
template <class T> constexpr bool kIsArray<std::vector<T>> = kIsArray<T>;

// An array of the wrong type or layout is copied. With `kExact` it raises TypeError instead.
template <bool kExact> auto argument(const char* name) {
  if constexpr (kExact) return nanobind::arg(name).noconvert();
  else return nanobind::arg(name);
}
template <bool kExact> auto argument(Optional optional) { return argument<kExact>(optional.name).none(); }

// Gives Python a kernel, with one name for each argument. It runs without the GIL, and no output is a copy.
template <class R, class... A, class... Names>
void define(nanobind::module_& m, const char* name, R (*kernel)(A...), Names... names) {
  static_assert(sizeof...(A) == sizeof...(Names), "give one name for each argument");
  m.def(name, kernel, argument<kIsOutput<std::decay_t<A>>>(names)...,
        nanobind::call_guard<nanobind::gil_scoped_release>());
}

inline namespace DYNVO_MODULE {

// Puts arrays in place of others of the same size, in a kernel's arguments and in any views among them.
struct Relocation {
  std::vector<In<-1>> from, to;

  template <class Array> void operator()(Array& array) const {
    for (size_t n = 0; n < from.size(); ++n)
      if (const size_t offset = uintptr_t(array.items) - uintptr_t(from[n].items);
          offset < sizeof(float) * from[n].size()) {
        array.items = reinterpret_cast<decltype(array.items)>(uintptr_t(to[n].items) + offset);
        return;
      }
  }
};

// A kernel with its arguments, to be run later.
struct Call {
  std::function<void(int threads, const Relocation* relocation)> run;  // which may be null
  Owners owners;
};

template <class Kernel, class... A> Call call_of(Kernel kernel, A... given) {
  const auto run = [=, arguments = std::tuple(given...)](int threads, const Relocation* relocation) {
    auto own = arguments;
    std::get<sizeof...(A) - 1>(own) = threads;
    if (relocation) std::apply([&](auto&... each) { (for_each_array(each, std::cref(*relocation)), ...); }, own);
    std::apply(kernel, std::move(own));
  };
  return {run, owners_of(given...)};
}

}  // namespace DYNVO_MODULE

// Defines `name`, and `later.name`, which gives a Call instead. The last argument is the number of threads.
// A Call takes no copy of an input either, since it would go on reading that copy.
template <class... A, class... Names>
void replayable(nanobind::module_& m, const char* name, void (*kernel)(A...), Names... names) {
  define(m, name, kernel, names...);
  const auto later = [kernel](A... given) { return call_of(kernel, given...); };
  m.def_submodule("later").def(name, later, argument<kIsArray<std::decay_t<A>>>(names)...);
}

void bind_network(nanobind::module_& m);
void bind_images(nanobind::module_& m);
void bind_objects(nanobind::module_& m);
void bind_direct(nanobind::module_& m);

}  // namespace dynvo
