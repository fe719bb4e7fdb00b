// How a kernel reaches Python. Kernels take plain arrays and write into the caller's.
// After a change to a kernel's arguments, `make stubs` updates what mypy knows of them.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <functional>
#include <memory>

namespace dynvo {

// The name of an array argument that may be None. The kernel asks the array's `is_valid()`.
struct Optional {
  const char* name;
};

// Whether a kernel can write into an argument of this type.
template <class T> constexpr bool kIsOutput = false;
template <class T, class... Rest> constexpr bool kIsOutput<nanobind::ndarray<T, Rest...>> = !std::is_const_v<T>;
template <class T> constexpr bool kIsOutput<std::vector<T>> = kIsOutput<T>;
template <class T, size_t kSize> constexpr bool kIsOutput<std::array<T, kSize>> = kIsOutput<T>;

template <class T> constexpr bool kIsArray = false;
template <class... Rest> constexpr bool kIsArray<nanobind::ndarray<Rest...>> = true;
template <class T> constexpr bool kIsArray<std::vector<T>> = kIsArray<T>;

// nanobind copies an array of the wrong type or layout. With `kExact` it raises TypeError instead.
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
  using Memory = nanobind::ndarray<const float, nanobind::c_contig, nanobind::device::cpu>;
  std::vector<Memory> from, to;

  template <class T> void operator()(T&) const {}
  template <class T> void operator()(std::vector<T>& items) const {
    for (T& item : items) (*this)(item);
  }
  template <class T, class... Rest> void operator()(nanobind::ndarray<T, Rest...>& array) const {
    for (size_t n = 0; n < from.size(); ++n)
      if (const size_t offset = uintptr_t(array.data()) - uintptr_t(from[n].data()); offset < from[n].nbytes()) {
        const std::vector<size_t> shape(array.shape_ptr(), array.shape_ptr() + array.ndim());
        T* data = reinterpret_cast<T*>(uintptr_t(to[n].data()) + offset);
        array = nanobind::ndarray<T, Rest...>(data, shape.size(), shape.data(), {}, array.stride_ptr());
        return;
      }
  }
};

// A kernel with its arguments, to be run later.
struct Call {
  std::function<void(int threads)> run;
  std::function<Call(const Relocation&)> relocated;  // which does not keep the new arrays alive
};

template <class Kernel, class Arguments> Call call_of(Kernel kernel, Arguments given) {
  const auto arguments = std::make_shared<Arguments>(std::move(given));
  const auto run = [=](int threads) {
    std::get<std::tuple_size_v<Arguments> - 1>(*arguments) = threads;
    std::apply(kernel, *arguments);
  };
  return {run, [=](const Relocation& relocate) {
            Arguments copy = *arguments;
            std::apply([&](auto&... each) { (relocate(each), ...); }, copy);
            return call_of(kernel, std::move(copy));
          }};
}

}  // namespace DYNVO_MODULE

// Defines `name`, and `later.name`, which gives a Call instead. The last argument is the number of threads.
// A Call takes no copy of an input either, since it would go on reading that copy.
template <class... A, class... Names>
void replayable(nanobind::module_& m, const char* name, void (*kernel)(A...), Names... names) {
  define(m, name, kernel, names...);
  const auto later = [kernel](A... given) { return call_of(kernel, std::tuple<std::decay_t<A>...>(given...)); };
  m.def_submodule("later").def(name, later, argument<kIsArray<std::decay_t<A>>>(names)...);
}

void bind_network(nanobind::module_& m);
void bind_images(nanobind::module_& m);
void bind_objects(nanobind::module_& m);
void bind_direct(nanobind::module_& m);

}  // namespace dynvo
