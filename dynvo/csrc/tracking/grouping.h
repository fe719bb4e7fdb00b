// Which moving cells are one body. See objects/grouping.py.
#pragma once

#include "view.h"

namespace dynvo::grouping {

constexpr float kSurestLink = 4;  // log-odds

struct Edge {
  int ends[2];
  float log_odds, rank = 0;
};

// Between each cell and those to its right and below it, where both pass a test. `links` has their log-odds.
template <class Test> std::vector<Edge> edges_of(const View& view, const In<-1, 2>& links, Test is_included) {
  view.require_cells(0, links);
  std::vector<Edge> edges;
  for (int i = 0; i < view.count; ++i)
    for (int side = 0; side < 2 && is_included(i); ++side)
      if (const int j = view.neighbour(i / view.columns, i % view.columns, 4 + 2 * side); j != i && is_included(j))
        edges.push_back({{i, j}, clamp(links(i, side), -kSurestLink, kSurestLink)});
  return edges;
}

// Greedy additive edge contraction, from the surest link down. Two parts merge if all the links between them sum to
// more than it costs them to share one track, so one wrong link joins nothing. A cell gains `weight` times its
// claim from each track. `parts` gets numbers from 0, or kNone. Returns how many parts there are.
inline int contract(const View& view, Flags included, In<-1, 2> links, In<-1, -1> claims, float weight,
                    NewNumbers parts) {
  view.require_cells(0, included, claims, parts);
  const int tracks = claims.shape(1);
  float* const gains = scratch<float>(claims.size());  // a part's are summed in its root's row
  for (size_t n = 0; n < claims.size(); ++n) gains[n] = weight * claims.data()[n];
  std::vector<int64_t> roots(view.count);
  std::iota(roots.data(), roots.data() + view.count, 0);
  const auto root_of = [&](int64_t i) {
    while (roots[i] != i) i = roots[i] = roots[roots[i]];
    return i;
  };
  const auto cost_of_sharing = [&](const float* a, const float* b) {
    float best_a = 0, best_b = 0, best_both = 0;  // to be in no track gains nothing
    for (int t = 0; t < tracks; ++t)
      best_a = max(best_a, a[t]), best_b = max(best_b, b[t]), best_both = max(best_both, a[t] + b[t]);
    return best_a + best_b - best_both;
  };
  std::vector<Edge> edges = edges_of(view, links, [&](int i) { return included(i); });
  const auto gains_of = [&](int64_t i) { return gains + i * tracks; };
  for (Edge& edge : edges) edge.rank = edge.log_odds - cost_of_sharing(gains_of(edge.ends[0]), gains_of(edge.ends[1]));
  std::stable_sort(edges.begin(), edges.end(), [](const Edge& a, const Edge& b) { return a.rank > b.rank; });
  // Each part's edges, as a linked list: entry 2e + side is the end of edge e that lies in the part.
  std::vector<int> first(view.count, kNone), next(2 * edges.size()), sizes(view.count, 1);
  for (size_t entry = 0; entry < next.size(); ++entry)
    next[entry] = std::exchange(first[edges[entry / 2].ends[entry % 2]], entry);
  for (const Edge& edge : edges) {
    int64_t small = root_of(edge.ends[0]), large = root_of(edge.ends[1]);
    if (edge.log_odds <= 0 || small == large) continue;
    if (sizes[small] > sizes[large]) std::swap(small, large);
    float *from = gains_of(small), *into = gains_of(large);
    float total = -cost_of_sharing(from, into);
    int last = kNone;
    for (int entry = first[small]; entry != kNone; last = entry, entry = next[entry])
      if (root_of(edges[entry / 2].ends[1 - entry % 2]) == large) total += edges[entry / 2].log_odds;
    if (total <= 0) continue;
    for (int t = 0; t < tracks; ++t) into[t] += from[t];
    next[last] = std::exchange(first[large], first[small]), roots[small] = large, sizes[large] += sizes[small];
  }
  int count = 0;
  for (int i = 0; i < view.count; ++i) parts(i) = included(i) && roots[i] == i ? count++ : kNone;
  for (int i = 0; i < view.count; ++i) parts(i) = parts(root_of(i));
  return count;
}

}  // namespace dynvo::grouping
