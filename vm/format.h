#ifndef WEFT_VM_FORMAT_H_
#define WEFT_VM_FORMAT_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

// The container of a .weftx file: a header and four checksummed sections. See docs/format.md.

namespace weft::vm {

// The registers that the VM fills in; see vm/program.proto.
inline constexpr int kRegisterFileRegister = 0;
inline constexpr int kWorkersRegister = 1;

struct Code {
  std::string program;  // A serialized proto::Program.
  std::string host;     // A shared object.
  std::string device;   // Empty if the kernels run on the host.
};

struct Image {
  Code code;
  std::shared_ptr<void> weights;  // From AllocatePages.
  int64_t weights_size = 0;
};

struct PlacedWeight {
  int64_t offset;
  std::string_view bytes;
};

// `weights` are in ascending order, and do not overlap.
std::string WriteImage(const Code& code, const std::vector<PlacedWeight>& weights);

// These fail for a file of another kind or version, and for a truncated or corrupt one.
Image ReadImage(std::string_view contents);
Image ReadImageFile(const std::string& path);

}  // namespace weft::vm

#endif  // WEFT_VM_FORMAT_H_
