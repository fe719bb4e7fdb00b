// Python's view of a frame, and of the kernels that segment it and track objects.
#include "../common/bindings.h"
#include "bodies.h"
#include "claims.h"
#include "cues.h"
#include "grouping.h"
#include "masks.h"
#include "pairs.h"
#include "perceptron.h"
#include "surfaces.h"

void dynvo::bind_objects(nanobind::module_& m) {
  using namespace nanobind::literals;
  using Pyramid = std::array<In<-1, -1>, kLevels>;
  nanobind::set_leak_warnings(false);  // a tracker may well be alive when the program ends
  nanobind::class_<View>(m, "View").def(
      "__init__",
      [](View* view, In<-1, -1> grey, In<-1, -1> inverse_depth, Pyramid contrasts, Pyramid inverse_depths,
         Array<const int32_t, -1, -1> owners, In<3, -1> cells, In<-1, 3> points, Flags measured, std::array<float, 4> k,
         float noise) {
        const Owners kept = owners_of(grey, inverse_depth, contrasts, inverse_depths, owners, cells, points, measured);
        const View made{grey,  inverse_depth, contrasts, inverse_depths,           owners,
                        cells, points,        measured,  {k[0], k[1], k[2], k[3]}, noise,
                        kept};
        made.check();
        new (view) View(made);
      },
      "grey"_a, "inverse_depth"_a, "contrasts"_a, "inverse_depths"_a, "owners"_a, "cells"_a, "points"_a, "measured"_a,
      "intrinsics"_a, "noise"_a);
  define(m, "trace", trace, "view", "motions", "points", "cells", "inverse_depths", "inside", "alike");

  define(m, "read_flow", flow::read, "view", "previous", "scaled", "target", "confidence", "scale", "noise", "field",
         "table", "origins", "traced", "threads");
  define(m, "fit_groups", flow::fit_groups, "view", "table", "groups", "priors", "motions");
  define(m, "fit_weighted", flow::fit_weighted, "view", "table", "weights", "motion");
  define(m, "explain", flow::explain, "intrinsics", "table", "motions", "members");
  define(m, "cluster", flow::cluster, "intrinsics", "table", "field", "expected", "proposals", "min_support", "motions",
         "members", "threads");
  define(m, "weigh_evidence", evidence::weigh, "view", "previous", "table", "own_cues", "motion", "belief", "out",
         "threads");

  replayable(m, "describe_cells", cues::describe, "view", "previous", "old", "table", "evidence", "embedding",
             Optional{"sigma"}, "members", "T_previous_camera", "T_old_camera", "ground", "noise_scale", "interval",
             "mean_inverse_depth", "kept", "state", "drift", "new_drift", "sources", "weights", "cues", "threads");
  define(m, "find_ground", surfaces::find_ground, "view", "belief", "ground");
  define(m, "erode_cells", surfaces::erode, "view", "values", "out");
  define(m, "tally_clusters", surfaces::tally, "view", "members", "traced", "belief", "confidence",
         "least_inverse_depth", "out");
  define(m, "connect", surfaces::connect, "view", "included", "residual", "parts");
  define(m, "describe_borders", bodies::describe_borders, "view", "bodies", "ground", "drift", "out");
  define(m, "bin_colours", tracks::bin_colours, "view", "image", "sources", "bins");
  define(m, "describe_claims", claims::describe, "view", "previous", "table", "interval", "log_odds", "ground", "drift",
         "sources", "weights", "bins", "before", "tenure", "tracks", "colours", "pairs", "tenures", "features",
         "threads");
  define(m, "perceptron", perceptron::forward, "layers", "features", "log_odds", "threads");
  define(m, "contract_edges", grouping::contract, "view", "included", "links", "claims", "weight", "parts");
  define(m, "describe_pairs", pairs::describe, "view", "table", "T_camera_previous", "interval", "drift", "links",
         "bins", "of_cell", "count", "carried", "claims", "tracks", "colours", "pairs", "shares", "features");
  define(m, "label_pixels", masks::label_pixels, "view", "tracks", "ground", "pixels", "threads");
  replayable(m, "encode_mask", masks::encode, "view", "pixels", "sources", Optional{"image"}, "runs", "count",
             "threads");
  define(m, "gather_bodies", bodies::gather, "view", "of_cell", "tracks", "of_track", "places", "max_samples",
         "samples", "bounds", "outlines", "centres", "boxes", "threads");
  define(m, "follow_cells", bodies::follow, "view", "previous", "before", "shown", "maps", "numbers");
  define(m, "read_signs", bodies::read_signs, "samples", "bounds", "errors", "depth_lately", "signs");
}
