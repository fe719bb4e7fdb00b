// The movers' classifiers. See `perceptron` in objects/models.py.
#pragma once

#include "../common/lanes.h"

namespace dynvo::perceptron {

constexpr int kRows = 8, kWidest = 256;  // rows share each load of weights

inline void forward(std::vector<In<-1, -1>> layers, In<-1, -1> features, Out<-1> log_odds, int threads) {
  require_alike(1, features, log_odds);
  size_t width = features.shape(1);
  for (const In<-1, -1>& layer : layers) {
    require(layer.shape(0) == width + 1 && layer.shape(1) <= kWidest, "the layers do not fit each other");
    width = layer.shape(1);
  }
  require(!layers.empty() && width == 1, "the last layer must have one output");
  const int count = log_odds.size();
  parallel_steps(count, kRows, count > 4 * kRows ? threads : 1, [&](int first) {
    float values[2][kRows][kWidest];
    const float* inputs[kRows];
    for (int r = 0; r < kRows; ++r) inputs[r] = &features(std::min(first + r, count - 1), 0);
    for (size_t n = 0; n < layers.size(); ++n) {
      const int size = layers[n].shape(0) - 1, outputs = layers[n].shape(1);
      const float *weights = layers[n].data(), least = n + 1 < layers.size() ? 0 : -INFINITY;
      for_each_span(outputs, [&](auto span) {
        Lanes sums[kRows];
        for (Lanes& sum : sums) sum = span.load(weights + size * outputs);
        for (int i = 0; i < size; ++i) {
          const Lanes weight = span.load(weights + i * outputs);
          DYNVO_UNROLL
          for (int r = 0; r < kRows; ++r) sums[r] += inputs[r][i] * weight;
        }
        for (int r = 0; r < kRows; ++r) store(values[n % 2][r] + span.first, max(sums[r], splat<Lanes>(least)));
      });
      for (int r = 0; r < kRows; ++r) inputs[r] = values[n % 2][r];
    }
    for (int r = 0; r < std::min(kRows, count - first); ++r) log_odds(first + r) = *inputs[r];
  });
}

}  // namespace dynvo::perceptron
