// What a field of motions does to the coarse grid: see sceneflow/induced.py.
#pragma once

#include "../common/lanes.h"

namespace dynvo {

inline void induce(In<-1, -1, -1, 7> field, In<-1, -1, -1> inverse_depth, In<-1, 4> intrinsics,
                   Out<-1, -1, -1, 3> points, Out<-1, -1, -1, 3> seen, Out<-1, -1, -1, 8> motion, int threads) {
  require_alike(3, field, inverse_depth, points, seen, motion);
  require_alike(1, field, intrinsics);
  const int cells = inverse_depth.size(), height = inverse_depth.shape(1), width = inverse_depth.shape(2);
  parallel_for(cells, threads, [&](int i) {
    induce_cell(field.data(), inverse_depth.data(), intrinsics.data(), i, height, width, points.data(), seen.data(),
                motion.data());
  });
}

}  // namespace dynvo
