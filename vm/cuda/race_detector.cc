#include "vm/cuda/race_detector.h"

#include <algorithm>

namespace weft::vm::cuda {

int RaceDetector::Record(Hook kind, int thread, int64_t offset, int64_t bytes) {
  const int64_t end = std::min(offset + bytes, kCapacity);
  if (offset < end && end > std::ssize(histories_)) histories_.resize(end);
  while (offset < end) {
    // Neighbouring bytes mostly share their history, and then its update.
    const History before = histories_[offset];
    History after = before;
    if (const int rival = Update(after, kind, thread); rival >= 0) return rival;
    for (; offset < end && histories_[offset] == before; ++offset) histories_[offset] = after;
  }
  return -1;
}

bool RaceDetector::HasBarrierSince(const Access& earlier, int thread) const {
  const int warp = thread / kWarpSize;
  return earlier.time < block_barrier_ ||
         (earlier.thread / kWarpSize == warp && earlier.time < warp_barriers_[warp]);
}

int RaceDetector::Update(History& history, Hook kind, int thread) const {
  auto& [write, read] = history;
  const Access access = {now_, static_cast<uint64_t>(thread), kind == Hook::kAtomic};
  const bool write_is_over = HasBarrierSince(write, thread) || write.thread == thread;
  if (!write_is_over && !(write.is_shared && access.is_shared)) return write.thread;
  const bool read_is_over =
      HasBarrierSince(read, thread) || (read.thread == thread && !read.is_shared);
  if (kind != Hook::kRead) {
    if (!read_is_over) return read.thread;
    if (write_is_over) write = access;
  } else if (read_is_over) {
    read = access;
  } else if (read.thread / kWarpSize == thread / kWarpSize) {
    read.is_shared = true;
  }
  // Otherwise an earlier warp's read stays, since it conflicts with any write that is yet to come.
  return -1;
}

}  // namespace weft::vm::cuda
