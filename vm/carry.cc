#include "vm/carry.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>
#include <vector>

#include "vm/cuda/transfer.h"

namespace weft::vm {
namespace {

Tensor OnHost(const Tensor& tensor) {
  if (tensor.residence() == Residence::kHost) return tensor;
  Tensor copy = Tensor::Uninitialized(tensor.dtype(), tensor.shape());
  cuda::CopyElements(tensor, copy);
  return copy;
}

}  // namespace

HostValue Carry::DenseCopy(const HostValue& value) const {
  const auto* tensor = std::get_if<Tensor>(&value);
  if (tensor == nullptr) {
    HostValue copy = value;
    if (auto* sequence = std::get_if<Sequence>(&copy)) {
      for (Tensor& element : sequence->elements) element = element.Clone();
    }
    return copy;
  }
  if (spare == 0) return OnHost(*tensor).Clone();
  const Tensor whole = OnHost(Lengthened(*tensor, axis, spare));
  Tensor dense = Tensor::Uninitialized(tensor->dtype(), tensor->shape());
  if (dense.size() == 0) return dense;
  const int64_t runs = std::reduce(dense.shape().begin(), dense.shape().begin() + axis, int64_t{1},
                                   std::multiplies());
  const int64_t run_bytes = dense.byte_size() / runs;
  const int64_t stride = whole.byte_size() / runs;
  for (int64_t run = 0; run < runs; ++run) {
    std::copy_n(whole.data() + run * stride, run_bytes, dense.data() + run * run_bytes);
  }
  return dense;
}

Tensor Lengthened(const Tensor& tensor, int axis, int64_t more) {
  std::vector<int64_t> shape = tensor.shape();
  shape[axis] += more;
  return {tensor.dtype(), std::move(shape), tensor.storage(), tensor.residence()};
}

}  // namespace weft::vm
