// Python's view of the kernels that work on whole images.
#include "../common/bindings.h"
#include "filters.h"
#include "owners.h"
#include "raycast.h"
#include "stereo.h"
#include "subpixel.h"

void dynvo::bind_images(nanobind::module_& m) {
  define(m, "shrink", filters::shrink, "image", "side", "small", "threads");
  define(m, "resample", filters::resample, "image", "places", "out", "threads");
  define(m, "nearest_by_knots", filters::nearest_by_knots, "knots", "width", "height", "out", "threads");
  define(m, "invert", filters::invert, "values", Optional{"sources"}, "out", "threads");
  define(m, "blur", filters::blur<float>, "image", "out", "threads");
  replayable(m, "blur", filters::blur<uint8_t>, "image", "out", "threads");
  define(m, "local_contrast", filters::local_contrast, "grey", "out", "threads");
  define(m, "halve", filters::halve, "image", "holes", "half", "threads");
  define(m, "halve_measured", filters::halve_measured, "image", "half", "threads");
  define(m, "fill_holes", filters::fill_holes, "inverse_depth", "filled", "threads");
  define(m, "assign_owners", owners::assign, "inverse_depth", "intrinsics", "noise", "owners", "cells", "points",
         "measured", "threads");
  replayable(m, "match_stereo", stereo::match, "left", "right", "reach", "step", "penalties", "disparity", "peak_ratio",
             "threads");
  replayable(m, "match_sigmas", stereo::sigmas, "peak_ratio", "distinct", "sigma", "out", "threads");
  replayable(m, "refine_disparity", subpixel::refine, "left", "right", "given", "step", "min_neighbours", "blank", "least",
         "stretch", "column_offsets", "row_offsets", "refined", "threads");
  define(m, "render", raycast::render, "shapes", "light", "casters", "textures", "side", "intrinsics", "image", "depth", "numbers");
}
