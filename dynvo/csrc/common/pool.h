// The kernels' threads: parallel loops by work stealing, and jobs that run beside Python.
//
// A loop has no barrier. Its caller takes whatever no other thread has begun, so a thread that is asleep, busy with
// a job or without a core holds nobody up, unless it lost its core in the middle of an item.
// Which thread takes an item must not change its result.
#pragma once

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

namespace dynvo {
inline namespace DYNVO_MODULE {

constexpr int kSeats = 64;  // the most threads. The caller has seat 0
// An idle worker sleeps after this, which is longer than Python's usual pause between two kernels.
constexpr std::chrono::milliseconds kPatience{2};

// One turn of a busy wait. Now and then it offers the core to any other thread that wants it.
inline void relax(unsigned turn) {
  if (turn % 128 == 127) return std::this_thread::yield();
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

// A range holds its end in the upper half, and its beginning in the lower.
inline bool has_items(uint64_t range) { return uint32_t(range) < range >> 32; }

// Each seat has a share of the items, the same in every loop, so that they are mostly in its cache already.
struct Loop {
  using Body = void (*)(const void* context, int begin, int end);
  struct alignas(64) Share {
    std::atomic<uint64_t> range{0};
  };

  Share shares[kSeats];
  alignas(64) std::atomic<int> seats{0}, unfinished{0};
  Body body;  // valid for as long as a thread holds an item
  const void* context;

  // Does items until none is free: the seat's own from their front, and then the others' from their backs.
  bool work(int seat) noexcept {
    const int count = seats.load(std::memory_order_relaxed);
    int done = 0;
    for (int n = 0; n < count; ++n) {
      std::atomic<uint64_t>& share = shares[(seat + n) % count].range;
      for (uint64_t range = share; has_items(range);) {
        const uint64_t begin = uint32_t(range), end = range >> 32, size = (end - begin + 2) / 3;
        if (!share.compare_exchange_weak(range, n ? range - (size << 32) : range + size)) continue;
        const int first = n ? end - size : begin;
        body(context, first, first + size), done += size, range = share;
      }
    }
    if (done) unfinished -= done;
    return done;
  }
};

// Each thread that calls kernels has its own, which ends with it.
class Pool : public std::enable_shared_from_this<Pool> {
 public:
  using Job = std::function<void()>;

  static Pool& current() {
    if (!joined) {
      // A forked child has none of its parent's threads, and must not wait for them.
      [[maybe_unused]] static const int at_fork =
          pthread_atfork(nullptr, nullptr, [] { new std::shared_ptr<Pool>(std::move(owned)), joined = nullptr; });
      owned = std::make_shared<Pool>(), joined = owned.get();
    }
    return *joined;
  }

  ~Pool() {
    ending = true, wake(~uint64_t{0});
    for (std::thread& worker : workers) worker.join();
  }

  // `body` must not throw, or run a loop on several threads itself.
  void run(int count, int threads, Loop::Body body, const void* context) {
    const int own = seat, seats = std::max(std::min({threads, count, kSeats}), own + 1);
    hire(seats);
    Loop& loop = loops[own > 0];
    loop.body = body, loop.context = context;
    loop.unfinished.store(count, std::memory_order_relaxed), loop.seats.store(seats, std::memory_order_relaxed);
    for (uint64_t n = 0; n < uint64_t(seats); ++n)
      loop.shares[n].range.store(count * (n + 1) / seats << 32 | count * n / seats, std::memory_order_release);
    summon(seats);
    loop.work(own);
    for (unsigned turn = 0; loop.unfinished; ++turn) relax(turn);
  }

  // Hands a job, which must not throw, to the first worker. False if that still has another to take.
  bool offer(Job* job, int threads) {
    threads = std::min(threads, kSeats), hire(threads);
    Job* none = nullptr;
    if (threads < 2 || !offered.compare_exchange_strong(none, job)) return false;
    return summon(threads), true;
  }

  // False if the worker has taken it.
  bool withdraw(Job* job) { return offered.compare_exchange_strong(job, nullptr); }

  // Does what is free of the loops. A kernel must not call this: they would overwrite its scratch memory.
  bool help() {
    // It watches only its own shares: each line that it reads costs the loop's caller a cache miss.
    return std::any_of(loops, loops + 2,
                       [](Loop& loop) { return has_items(loop.shares[seat].range) && loop.work(seat); });
  }

 private:
  static inline thread_local std::shared_ptr<Pool> owned;
  static inline thread_local Pool* joined = nullptr;
  static inline thread_local int seat = 0;

  Loop loops[2];  // the caller's and the job's
  alignas(64) std::atomic<Job*> offered{nullptr};
  std::atomic<bool> ending{false};
  std::atomic<uint64_t> asleep{0};  // a bit for each seat
  std::mutex mutex;
  std::condition_variable woken;
  std::vector<std::thread> workers;

  // This may throw, so it comes before any work is shown.
  void hire(int seats) {
    if (!seat)
      while (int(workers.size()) + 1 < seats) workers.emplace_back(&Pool::serve, this, workers.size() + 1);
  }

  void summon(int seats) {
    if (const uint64_t wanted = ~uint64_t{0} >> (kSeats - seats); asleep & wanted) wake(wanted);
  }

  void wake(uint64_t seats) {
    std::unique_lock lock(mutex);
    asleep &= ~seats, lock.unlock();
    // Linux tends to wake a thread on its waker's core, above all in a virtual machine, and moves it only
    // milliseconds later. So that core is barred for the moment.
#ifdef __linux__
    cpu_set_t allowed, others;
    if (!seat && !ending && !sched_getaffinity(0, sizeof allowed, &allowed) && CPU_COUNT(&allowed) > 1) {
      others = allowed;
      CPU_CLR(sched_getcpu(), &others);
      for (std::thread& worker : workers) pthread_setaffinity_np(worker.native_handle(), sizeof others, &others);
      woken.notify_all();
      for (std::thread& worker : workers) pthread_setaffinity_np(worker.native_handle(), sizeof allowed, &allowed);
      return;
    }
#endif
    woken.notify_all();
  }

  bool take_job() {
    Job* job = seat == 1 && offered ? offered.exchange(nullptr) : nullptr;
    if (job) (*job)();
    return job;
  }

  // A worker may fall asleep just as work arrives. The caller then does that work.
  void serve(int number) {
    using Clock = std::chrono::steady_clock;
    joined = this, seat = number;
    Clock::time_point idle_since;
    for (unsigned turn = 0; !ending; ++turn) {
      if (take_job() || help()) turn = 0;
      relax(turn);
      if (turn == 1) idle_since = Clock::now();
      if (turn % 128 < 127 || Clock::now() - idle_since < kPatience) continue;
      std::unique_lock lock(mutex);
      asleep |= uint64_t{1} << number, turn = 0;
      woken.wait(lock, [&] { return ending || !(asleep >> number & 1); });
    }
  }
};

// Work that a worker does while the caller goes on.
class Background {
 public:
  Background(std::function<void()> work, int threads) : work(std::move(work)), is_offered(pool->offer(&job, threads)) {}
  ~Background() {
    if (!is_mine()) finish();
  }

  // Takes a share of the work's loops meanwhile, or does it all if no worker has begun.
  void wait() {
    if (is_mine()) job();
    finish(), pool.reset();
    if (error) std::rethrow_exception(error);
  }

 private:
  // Whether no worker has begun it, or will.
  bool is_mine() { return !done && (!is_offered || pool->withdraw(&job)); }

  void finish() {
    for (unsigned turn = 0; !done; ++turn)
      if (!pool->help()) relax(turn);
  }

  std::shared_ptr<Pool> pool = Pool::current().shared_from_this();
  std::function<void()> work;
  std::exception_ptr error;
  std::atomic<bool> done{false};
  Pool::Job job = [this] {
    try {
      work();
    } catch (...) {
      error = std::current_exception();
    }
    done = true;
  };
  bool is_offered;
};

}  // namespace DYNVO_MODULE

// Calls body(i) for each i below `count`, in any order. It must not throw.
template <class Body> inline void parallel_for(int count, int threads, Body body) {
  const Loop::Body range = [](const void* context, int begin, int end) __attribute__((noinline)) {
    const Body own = *static_cast<const Body*>(context);  // a copy, which no store can alias
    for (int i = begin; i < end; ++i) own(i);
  };
  if (threads < 2 || count < 2) range(&body, 0, count);
  else Pool::current().run(count, threads, range, &body);
}

}  // namespace dynvo
