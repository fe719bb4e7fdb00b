// The module behind geometry/. It has no threads, so it loads without torch.
#include "bindings.h"
#include "matrices.h"
#include "rigid.h"

using namespace dynvo;

NB_MODULE(_geometry, m) {
  find_numpy();
  define(m, "to_rows", rigid::to_rows, "motions", "rows");
  define(m, "from_rows", rigid::from_rows, "rows", "motions");
  define(m, "to_vectors", rigid::to_vectors, "motions", "vectors");
  define(m, "from_vectors", rigid::from_vectors, "vectors", "motions");
  define(m, "inverse", rigid::inverse, "motions", "inverses");
  define(m, "about_pivots", rigid::about_pivots, "pivots", "translations", "rotations", "motions");
  define(m, "invert_definite", matrices::invert_definite, "matrices");
  define(m, "generalised_eigh", matrices::generalised_eigh, "a", "b", "values", "vectors");
}
