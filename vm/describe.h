#ifndef WEFT_VM_DESCRIBE_H_
#define WEFT_VM_DESCRIBE_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "vm/executable.h"

namespace weft::vm {

// What a .weftx file takes, gives and needs.
struct Description {
  struct Variant {
    std::vector<std::string> cpu_features;  // The architecture comes first.
    std::vector<std::string> gpus;          // As "sm_80". Later ones serve too.
    int64_t weights_size = 0;
    bool suits_this_cpu = false;  // True for at most one, which would be loaded.
  };

  std::string target;
  std::vector<Signature> signatures;
  std::vector<Variant> variants;
};

// Loads no code, so it works for any processor and without a GPU.
absl::StatusOr<Description> DescribeFile(const std::string& path);

}  // namespace weft::vm

#endif  // WEFT_VM_DESCRIBE_H_
