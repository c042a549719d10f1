#include "vm/cuda/transfer.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "vm/cuda/command_queue.h"
#include "vm/cuda/gpu.h"
#include "vm/cuda/simulated_driver.h"
#include "vm/memory.h"

namespace weft::vm::cuda {
namespace {

// Never destroyed, since a tensor may be a static.
const Gpu& GpuOf(Residence residence) {
  if (residence == Residence::kGpu) {
    static const auto* const kReal = new Gpu(OpenDriver());
    return *kReal;
  }
  static const auto* const kSimulated = new Gpu(SimulatedDriver());
  return *kSimulated;
}

}  // namespace

Tensor AllocateIn(Residence residence, DType dtype, std::vector<int64_t> shape) {
  if (residence == Residence::kHost) return Tensor::Uninitialized(dtype, std::move(shape));
  if (dtype == DType::kString) Unsupported("strings cannot be on a GPU");
  const int64_t bytes = CheckedByteSize(dtype, shape);
  return {dtype, std::move(shape), GpuOf(residence).Allocate(Memory::kDevice, bytes), residence};
}

void CopyElements(const Tensor& from, const Tensor& to) {
  if (from.dtype() != to.dtype() || from.shape() != to.shape()) {
    Fail("cannot write ", from.TypeString(), " to ", to.TypeString());
  }
  const Gpu& gpu = GpuOf(std::max(from.residence(), to.residence()));
  gpu.AwaitDefaultStream();
  CommandQueue queue(gpu);
  if (from.residence() == Residence::kHost) {
    queue.Upload(ToAddress(to.data()), from.data(), to.byte_size());
  } else if (to.residence() == Residence::kHost) {
    queue.Download(to.data(), ToAddress(from.data()), to.byte_size());
  } else if (from.residence() == to.residence()) {
    queue.CopyOnDevice(ToAddress(to.data()), ToAddress(from.data()), to.byte_size());
  } else {
    Fail("cannot copy between a real GPU and a simulated one");
  }
  queue.Run(/*repeatable=*/false);
}

}  // namespace weft::vm::cuda
