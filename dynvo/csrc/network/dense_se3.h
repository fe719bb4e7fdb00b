// Dense-SE3 on the CPU. The lanes hold a tile of cells; each neighbour is broadcast to all of them.
#pragma once

#include "../common/lanes.h"

namespace dynvo::dense_se3 {

constexpr int kTileWidth = 4, kTileHeight = kLanes / kTileWidth, kMaxChannels = 64;
constexpr int kRun = 20;  // neighbours go through each stage together, since one alone is a long chain of steps

struct Inputs {
  In<-1, -1, -1, 7> field;
  In<-1, -1, -1, 3> points, target, confidence;
  In<-1, -1, -1, -1> embedding;
  In<-1, 4> intrinsics;
  int radius;
  bool exact;
  // Beyond a cell's eight nearest neighbours, only the black squares of a chessboard count, and twice. That is nearly
  // the same, since neighbouring matches share their errors.
  bool thinned = false;
};

// `read(array, channels, channel)` gives lanes: of a tile's cells, or one cell's value in all of them.
struct Cell {
  size_t index;
  Lanes operator()(const float* array, int channels, int c) const { return splat<Lanes>(array[index * channels + c]); }
};

struct Tile {
  int batch, top, left, height, width;
  Indices row, column, index;  // lanes past the grid's edge repeat its last cell

  Tile(int batch, int top, int left, int height, int width)
      : batch(batch), top(top), left(left), height(height), width(width) {
    row = min(top + lane_numbers() / kTileWidth, Indices{} + (height - 1));
    column = min(left + lane_numbers() % kTileWidth, Indices{} + (width - 1));
    index = (batch * height + row) * width + column;
  }

  Lanes operator()(const float* array, int channels, int c) const { return gather(array + c, index * channels); }

  void write(float* array, int channels, const Lanes* values) const {
    for (int l = 0; l < kLanes; ++l)
      for (int c = 0; c < channels; ++c) array[size_t(index[l]) * channels + c] = values[c][l];
  }
};

template <class Read> DYNVO_INLINE void read_all(const Read& read, const float* array, int channels, Lanes* to) {
  for (int c = 0; c < channels; ++c) to[c] = read(array, channels, c);
}

template <class Read> DYNVO_INLINE Neighbour<Lanes> read_neighbour(const Read& read, const Inputs& in) {
  const float* points = in.points.data();
  Neighbour<Lanes> j{{read(points, 3, 0), read(points, 3, 1), read(points, 3, 2)}, {}, {}};
  read_all(read, in.target.data(), 3, j.target);
  read_all(read, in.confidence.data(), 3, j.confidence);
  return j;
}

template <class Read> DYNVO_INLINE Motion<Lanes> read_motion(const Read& read, const Inputs& in) {
  Lanes pose[7];
  read_all(read, in.field.data(), 7, pose);
  return Motion<Lanes>::from_pose(pose);
}

template <class Work> void for_each_tile(const Inputs& in, int threads, Work work) {
  require_alike(3, in.field, in.points, in.target, in.confidence, in.embedding);
  require_alike(1, in.field, in.intrinsics);
  require(in.embedding.shape(3) <= kMaxChannels, "the embedding has too many channels");
  const int batches = in.field.shape(0), height = in.field.shape(1), width = in.field.shape(2);
  const int across = (width + kTileWidth - 1) / kTileWidth, tiles = (height + kTileHeight - 1) / kTileHeight * across;
  parallel_for(batches * tiles, threads, [&](int n) {
    const int batch = n / tiles, top = n % tiles / across * kTileHeight, left = n % across * kTileWidth;
    work(Tile(batch, top, left, height, width), intrinsics_of(in.intrinsics.data(), batch));
  });
}

// Calls visit(cells, count, affinities) for runs of the cells in reach of the tile; lanes out of reach get 0.
template <class Visit>
DYNVO_INLINE void for_each_neighbour(const Inputs& in, const Tile& tile, const Lanes* embedding, Visit visit) {
  const int channels = in.embedding.shape(3), radius = in.radius;
  const int bottom = std::min(tile.height, tile.top + kTileHeight + radius);
  const int left = std::max(0, tile.left - radius), right = std::min(tile.width, tile.left + kTileWidth + radius);
  int x = left, y = std::max(0, tile.top - radius);
  while (y < bottom) {
    size_t cells[kRun];
    Lanes affinities[kRun];  // at first, how many times each counts
    int count = 0;
    for (; count < kRun && y < bottom; x + 1 < right ? ++x : (x = left, ++y)) {
      const bool is_white = in.thinned && (x + y) % 2;
      if (is_white && (unsigned(y - tile.top + 1) > kTileHeight + 1 || unsigned(x - tile.left + 1) > kTileWidth + 1))
        continue;
      const Indices apart = max(abs(tile.row - y), abs(tile.column - x));
      const Lanes far = apart <= radius ? splat<Lanes>(is_white ? 0 : 1 + in.thinned) : Lanes{};
      affinities[count] = apart <= std::min(radius, 1) ? splat<Lanes>(1) : far;
      cells[count++] = (size_t(tile.batch) * tile.height + y) * tile.width + x;
    }
    for (int n = count; n % 4; ++n) cells[n] = cells[0], affinities[n] = Lanes{};
    for (int n = 0; n < count; n += 4) {
      Lanes distances[4] = {};
      const float* theirs[4];
      for (int m = 0; m < 4; ++m) theirs[m] = in.embedding.data() + cells[n + m] * channels;
      for (int c = 0; c < channels; ++c)
        for (int m = 0; m < 4; ++m) distances[m] += (embedding[c] - theirs[m][c]) * (embedding[c] - theirs[m][c]);
      DYNVO_UNROLL
      for (int m = 0; m < 4; ++m) affinities[n + m] *= affinity(distances[m]);
    }
    visit(cells, count, affinities);
  }
}

// Gives each cell's twist, its damped H if the backward pass needs it, and its motion after that twist.
inline void forward(const Inputs& in, Out<-1, -1, -1, 6> step, Out<-1, -1, -1, 21> hessian, Out<-1, -1, -1, 7> moved,
                    int threads) {
  require_alike(3, in.field, step, moved);
  if (hessian.is_valid()) require_alike(3, in.field, hessian);
  for_each_tile(in, threads, [&](const Tile& tile, const Intrinsics k) {
    const bool exact = in.exact;
    Lanes embedding[kMaxChannels], x[6];
    read_all(tile, in.embedding.data(), in.embedding.shape(3), embedding);
    const Motion<Lanes> motion = read_motion(tile, in);
    Normal<Lanes> normal;
    for_each_neighbour(in, tile, embedding, [&](const size_t* cells, int count, const Lanes* a) {
      alignas(Lanes) char room[kRun * sizeof(Pair<Lanes>)];
      Pair<Lanes>* pairs = reinterpret_cast<Pair<Lanes>*>(room);
      for (int n = 0; n < count; ++n) {
        const Neighbour<Lanes> j = read_neighbour(Cell{cells[n]}, in);
        new (pairs + n) Pair<Lanes>(motion(j.point), j.target, a[n], k);
      }
      Normal<Lanes> sums = normal;  // a copy can stay in registers
      for (int n = 0; n < count; ++n) pairs[n].add_to(sums, read_neighbour(Cell{cells[n]}, in).confidence, k, exact);
      normal = sums;
    });
    damp(normal);
    normal.solve(x);
    tile.write(step.data(), 6, x);
    if (hessian.is_valid()) tile.write(hessian.data(), 21, normal.h);
    for (int l = 0; l < kLanes; ++l) {
      const size_t i = tile.index[l];
      apply_twist(step.data() + 6 * i, in.field.data() + 7 * i, moved.data() + 7 * i);
    }
  });
}

inline void backward(const Inputs& in, In<-1, -1, -1, 6> step, In<-1, -1, -1, 21> hessian, In<-1, -1, -1, 6> by_step,
                     Out<-1, -1, -1, 3> by_target, Out<-1, -1, -1, 3> by_confidence, Out<-1, -1, -1, -1> by_embedding,
                     int threads) {
  require_alike(3, in.field, step, hessian, by_step, by_target, by_confidence);
  require_alike(4, in.embedding, by_embedding);
  const int channels = in.embedding.shape(3);
  std::vector<float> adjoint(step.size());
  for_each_tile(in, threads, [&](const Tile& tile, const Intrinsics&) {
    Normal<Lanes> normal;
    Lanes u[6];
    read_all(tile, hessian.data(), 21, normal.h);
    read_all(tile, by_step.data(), 6, normal.b);
    normal.solve(u);
    tile.write(adjoint.data(), 6, u);
  });
  const auto read_solved = [&](const auto& read) __attribute__((always_inline)) {
    Solved<Lanes> solved{read_motion(read, in), {}, {}};
    read_all(read, step.data(), 6, solved.step);
    read_all(read, adjoint.data(), 6, solved.adjoint);
    return solved;
  };
  for_each_tile(in, threads, [&](const Tile& tile, const Intrinsics& k) {
    Lanes embedding[kMaxChannels], target[3] = {}, confidence[3] = {}, pull[kMaxChannels] = {};
    read_all(tile, in.embedding.data(), channels, embedding);
    const Neighbour<Lanes> me = read_neighbour(tile, in);
    const Solved<Lanes> my = read_solved(tile);
    for_each_neighbour(in, tile, embedding, [&](const size_t* cells, int count, const Lanes* a) {
      for (int n = 0; n < count; ++n) {
        const Cell cell{cells[n]};
        const Lanes scale =
            exchange(me, my, read_neighbour(cell, in), read_solved(cell), a[n], k, in.exact, target, confidence);
        for (int c = 0; c < channels; ++c) pull[c] += scale * (embedding[c] - cell(in.embedding.data(), channels, c));
      }
    });
    tile.write(by_target.data(), 3, target);
    tile.write(by_confidence.data(), 3, confidence);
    tile.write(by_embedding.data(), channels, pull);
  });
}

}  // namespace dynvo::dense_se3
