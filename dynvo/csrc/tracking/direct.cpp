// Python's view of the kernels of direct alignment.
#include "../common/bindings.h"
#include "align.h"
#include "calibration.h"
#include "curvature.h"
#include "samples.h"

void dynvo::bind_direct(nanobind::module_& m) {
  replayable(m, "find_candidates", samples::candidates, "view", "pixels", "textures", "threads");
  define(m, "select_samples", samples::select, "view", "candidates", "merits", "belief", "samples", "threads");
  define(m, "place_samples", samples::place, "view", "sets", "motions", "velocities", "readout", "placed",
         "readout_jacobians", "depth_jacobians", "threads");
  define(m, "align", align::to_frame, "samples", Optional{"depth_jacobians"}, "bounds", "view", Optional{"trust"},
         "noise", "passes", "most_gain", "converged", "priors", "motions", "informations", "counts", "errors", "cells",
         "threads");
  define(m, "brightness_curvature", curvature::of_groups<false>, "samples", "stride", "view", "motion",
         Optional{"trust"}, "noise", "hessians");
  define(m, "depth_curvature", curvature::of_groups<true>, "samples", "stride", "view", "motion", Optional{"trust"},
         "noise", "hessians");
  define(m, "revise_samples", align::revise, "sets", "errors", "cells", "belief", "rate", "known");
  define(m, "linearise_offsets", calibration::by_offsets, "samples", "stride", "view", "motion", "noise", "pixel",
         "out");
  define(m, "linearise_readout", calibration::by_readout, "samples", "stride", "view", "motion", "noise",
         "readout_jacobians", "out");
}
