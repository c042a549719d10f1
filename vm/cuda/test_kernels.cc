// Kernels for the simulator's tests, as the code generator would write them. Their scalar arguments
// let a test plant faults.

#include <bit>
#include <cstdint>

#include "vm/cuda/kernel_abi.h"

namespace weft::vm::cuda {

extern "C" {
SimulatorHook weft_simulator_hooks[kHookCount];
}

namespace {

int64_t Call(Hook hook, int64_t a = 0, int64_t b = 0, int64_t c = 0, int64_t d = 0) {
  return weft_simulator_hooks[static_cast<int>(hook)](a, b, c, d);
}

int32_t& Element(Hook access, int64_t buffer, int64_t index) {
  Call(access, buffer + 4 * index, 4, 4);
  return reinterpret_cast<int32_t*>(buffer)[index];
}
int32_t Load(int64_t buffer, int64_t index) { return Element(Hook::kRead, buffer, index); }
void Store(int64_t buffer, int64_t index, int64_t value) {
  Element(Hook::kWrite, buffer, index) = static_cast<int32_t>(value);
}

int64_t Thread() { return Call(Hook::kThreadIndex); }

}  // namespace

// (from, to, read shift, write shift), with one thread and one element for each task. It checks
// that no element is negative.
extern "C" void copy(const int64_t* parameters) {
  const int64_t* arguments = parameters + kFixedParameters;
  auto* error = reinterpret_cast<int64_t*>(parameters[3]);
  for (int64_t i = Call(Hook::kBlockIndex); i < parameters[0]; i += Call(Hook::kGridSize)) {
    const int32_t value = Load(arguments[0] + arguments[2], i);
    if (value < 0 && error[0] == 0) {
      error[0] = 1;
      error[1] = value;
    }
    Store(arguments[1] + arguments[3], i, value);
  }
}

// (from, to, width, first barrier, second barrier). Reverses each `width` elements twice, through
// scratch if there is any and else shared memory. A barrier is a Hook.
extern "C" void reverse_twice(const int64_t* parameters) {
  const int64_t* arguments = parameters + kFixedParameters;
  const int64_t tile = parameters[2] > 0 ? parameters[1] : Call(Hook::kSharedMemory);
  int32_t value = Load(arguments[0], Thread());
  for (int round = 0; round < 2; ++round) {
    Store(tile, Thread(), value);
    Call(static_cast<Hook>(arguments[3]));
    value = Load(tile, Thread() ^ (arguments[2] - 1));
    Call(static_cast<Hook>(arguments[4]));
  }
  Store(arguments[1], Thread(), value);
}

// (from, to, groups left unfinished). Reverses 64 elements, by an asynchronous copy.
extern "C" void reverse_by_copying(const int64_t* parameters) {
  const int64_t* arguments = parameters + kFixedParameters;
  const int64_t tile = Call(Hook::kSharedMemory);
  Call(Hook::kStartCopy, tile + 4 * Thread(), arguments[0] + 4 * Thread(), 4, 1);
  Call(Hook::kCommitCopies);
  Call(Hook::kAwaitCopies, arguments[2]);
  Call(Hook::kBlockBarrier);
  Store(arguments[1], Thread(), Load(tile, 63 - Thread()));
}

// (from, to, threads, barrier). Only the first `threads` take part in summing each warp.
extern "C" void sum_warps(const int64_t* parameters) {
  const int64_t* arguments = parameters + kFixedParameters;
  if (Thread() >= arguments[2]) return;
  Call(static_cast<Hook>(arguments[3]));
  int64_t sum = Load(arguments[0], Thread());
  for (int distance = 1; distance < kWarpSize; distance *= 2) {
    sum += Call(Hook::kShuffle, sum, Thread() % kWarpSize ^ distance);
  }
  Store(arguments[1], Thread(), sum);
}

// (a, b transposed, c, Mma), with rows of eight 32-bit words.
extern "C" void multiply(const int64_t* parameters) {
  const int64_t* arguments = parameters + kFixedParameters;
  const int64_t word = Thread() / 4 * 8 + Thread() % 4;
  const int32_t a[] = {Load(arguments[0], word), Load(arguments[0], word + 64),
                       Load(arguments[0], word + 4), Load(arguments[0], word + 68)};
  const int32_t b[] = {Load(arguments[1], word), Load(arguments[1], word + 4)};
  float c[] = {1, 1, 1, 1};
  Call(Hook::kMma, arguments[3], reinterpret_cast<int64_t>(a), reinterpret_cast<int64_t>(b),
       reinterpret_cast<int64_t>(c));
  for (int i = 0; i < 4; ++i) {
    Store(arguments[2], 2 * Thread() + i / 2 * 64 + i % 2, std::bit_cast<int32_t>(c[i]));
  }
}

// (to, count, scalars...), which are too many to pass directly.
extern "C" void sum_arguments(const int64_t* parameters) {
  const auto* arguments = reinterpret_cast<const int64_t*>(parameters[kFixedParameters]);
  int64_t sum = 0;
  for (int64_t i = 0; i < arguments[1]; ++i) sum += arguments[2 + i];
  Store(arguments[0], 0, sum);
}

}  // namespace weft::vm::cuda
