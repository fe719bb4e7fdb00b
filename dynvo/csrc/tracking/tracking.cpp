// Python's view of the kernels that follow the network.
#include "../common/bindings.h"
#include "bodies.h"
#include "calibration.h"
#include "surfaces.h"

void dynvo::bind_tracking(nanobind::module_& m) {
  using Pyramid = std::array<In<-1, -1>, kLevels>;
  nanobind::set_leak_warnings(false);  // a tracker may well be alive when the program ends
  nanobind::class_<View>(m, "View").def(
      "__init__", [](View* view, In<-1, -1> grey, In<-1, -1> inverse_depth, Pyramid contrasts, Pyramid inverse_depths,
                     Array<const int32_t, -1, -1> owners, In<3, -1> cells, In<-1, 3> points, Flags measured,
                     std::array<float, 4> k, float noise) {
        const View made{grey,  inverse_depth, contrasts, inverse_depths,           owners,
                        cells, points,        measured,  {k[0], k[1], k[2], k[3]}, noise};
        made.check();
        new (view) View(made);
      });
  m.def("trace", trace);

  m.def("read_flow", flow::read);
  m.def("fit_groups", flow::fit_groups);
  m.def("fit_weighted", flow::fit_weighted);
  m.def("cluster", flow::cluster, kUnlocked);
  m.def("weigh_evidence", evidence::weigh, kUnlocked);

  m.def("find_candidates", samples::candidates, kUnlocked);
  m.def("select_samples", samples::select);
  m.def("place_samples", samples::place);
  m.def("align", align::to_frame, kAny, kOptional, kAny, kAny, kOptional, kAny, kAny, kAny, kAny, kAny, kAny, kAny,
        kAny, kAny, kAny, kUnlocked);
  m.def("revise_samples", align::revise);
  m.def("linearise_offsets", calibration::by_offsets);
  m.def("linearise_readout", calibration::by_readout);

  m.def("find_ground", surfaces::find_ground);
  m.def("connect", surfaces::connect);
  m.def("tell_apart", surfaces::tell_apart);
  m.def("spread_odds", surfaces::spread_odds);
  m.def("stand_out", surfaces::stand_out);
  m.def("gather_bodies", bodies::gather);
  m.def("claim_cells", bodies::claim);
  m.def("read_signs", bodies::read_signs);
}
