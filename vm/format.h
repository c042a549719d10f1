#ifndef WEFT_VM_FORMAT_H_
#define WEFT_VM_FORMAT_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/tensor.h"

// The container of a .weftx file: for each variant, a header and four checksummed sections. See
// docs/format.md.

namespace weft::vm {

// The registers that the VM fills in; see vm/program.proto.
inline constexpr int kRegisterFileRegister = 0;
inline constexpr int kWorkersRegister = 1;

struct Code {
  std::string program;  // A serialized proto::Program.
  std::string host;     // A shared object.
  std::string device;   // Empty if the kernels run on the host.
};

struct PlacedWeight {
  int64_t offset;
  Tensor tensor;
};

// An executable as the compiler leaves it, with each weight still where it was made. Writing or
// loading it in this form spares a copy of them all.
struct Parts {
  Code code;
  std::vector<PlacedWeight> weights;  // In ascending order, and not overlapping.
};

// An executable as the VM loads it.
struct Image {
  Code code;
  std::shared_ptr<void> weights;  // From AllocatePages.
  int64_t weights_size = 0;
};

std::string WriteImage(const Parts& parts);
void WriteImageFile(const std::string& path, const Parts& parts);

// One file of several compilations of a model, such as for different processors.
std::string WriteVariants(std::span<const Parts> variants);
void WriteVariantsFile(const std::string& path, std::span<const Parts> variants);

// Gives up each weight once it is copied.
Image GatherImage(Parts parts);

// Whether `contents` start as an executable does.
bool LooksLikeImage(std::string_view contents);

// Gives the place of the one to load among several variants, whose weights have not been read.
using ChooseVariant = std::function<size_t(std::span<const Image> variants)>;

// These fail for a file of another kind or version, and for a truncated or corrupt one.
// Without `choose`, they read the first variant.
Image ReadImage(std::string_view contents, int threads, const ChooseVariant& choose = {});
Image ReadImageFile(const std::string& path, int threads, const ChooseVariant& choose = {});
std::vector<Image> ReadVariantsWithoutWeights(const std::string& path);

}  // namespace weft::vm

#endif  // WEFT_VM_FORMAT_H_
