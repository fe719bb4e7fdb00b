// Python's view of the kernels that work on whole images.
#include "../common/bindings.h"
#include "filters.h"
#include "owners.h"
#include "raycast.h"
#include "stereo.h"
#include "subpixel.h"

void dynvo::bind_images(nanobind::module_& m) {
  m.def("shrink", filters::shrink, kUnlocked);
  m.def("resample", filters::resample, kUnlocked);
  m.def("invert", filters::invert, kAny, kOptional, kAny, kAny, kUnlocked);
  m.def("blur", filters::blur<float>, kUnlocked);
  m.def("blur", filters::blur<uint8_t>, kUnlocked);
  m.def("local_contrast", filters::local_contrast, kUnlocked);
  m.def("halve", filters::halve, kUnlocked);
  m.def("fill_holes", filters::fill_holes, kUnlocked);
  m.def("assign_owners", owners::assign, kUnlocked);
  m.def("match_stereo", stereo::match, kUnlocked);
  m.def("refine_disparity", subpixel::refine, kUnlocked);
  m.def("render", raycast::render, kUnlocked);
}
