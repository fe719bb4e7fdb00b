// The module behind geometry/se3.py. It has no threads, so it loads without torch.
#include "bindings.h"
#include "rigid.h"

using namespace dynvo;

NB_MODULE(_geometry, m) {
  m.def("to_rows", rigid::to_rows);
  m.def("from_rows", rigid::from_rows);
  m.def("to_vectors", rigid::to_vectors);
  m.def("from_vectors", rigid::from_vectors);
  m.def("inverse", rigid::inverse);
  m.def("about_pivots", rigid::about_pivots);
}
