// What the files that bind kernels share. Kernels take plain arrays and write into the caller's.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

namespace dynvo {

constexpr nanobind::call_guard<nanobind::gil_scoped_release> kUnlocked;
constexpr auto kAny = nanobind::arg();
constexpr auto kOptional = nanobind::arg().none();

void bind_network(nanobind::module_& m);
void bind_images(nanobind::module_& m);
void bind_tracking(nanobind::module_& m);

}  // namespace dynvo
