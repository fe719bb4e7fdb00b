// Which moving cells are one body. See objects/grouping.py.
#pragma once

#include "view.h"

namespace dynvo::grouping {

// Greedy additive edge contraction. Edges join pairs of cells, and come in falling order of their log-odds.
// Two parts merge if all the edges between them sum to more than 0, so one wrong edge joins nothing.
// `parts` gets each cell's root.
inline void contract(Array<const int64_t, 2, -1> ends, In<-1> log_odds, NewNumbers parts) {
  const int count = parts.shape(0), edges = log_odds.shape(0);
  require(ends.shape(1) == size_t(edges), "the log-odds do not fit the edges");
  std::iota(parts.data(), parts.data() + count, 0);
  const auto root_of = [&](int64_t i) {
    while (parts(i) != i) i = parts(i) = parts(parts(i));
    return i;
  };
  // Each part's edges, as a linked list: entry 2e + side is the end of edge e that lies in the part.
  std::vector<int> first(count, kNone), next(2 * edges), sizes(count, 1);
  for (int entry = 0; entry < 2 * edges; ++entry) {
    const uint64_t cell = ends(entry % 2, entry / 2);
    require(cell < uint64_t(count), "an edge ends at no cell");
    next[entry] = std::exchange(first[cell], entry);
  }
  for (int e = 0; e < edges && log_odds(e) > 0; ++e) {
    int64_t small = root_of(ends(0, e)), large = root_of(ends(1, e));
    if (small == large) continue;
    if (sizes[small] > sizes[large]) std::swap(small, large);
    float total = 0;
    int last = kNone;
    for (int entry = first[small]; entry != kNone; last = entry, entry = next[entry])
      if (root_of(ends(1 - entry % 2, entry / 2)) == large) total += log_odds(entry / 2);
    if (total <= 0) continue;
    next[last] = std::exchange(first[large], first[small]), parts(small) = large, sizes[large] += sizes[small];
  }
  for (int i = 0; i < count; ++i) parts(i) = root_of(i);
}

}  // namespace dynvo::grouping
