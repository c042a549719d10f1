#ifndef WEFT_VM_EXECUTABLE_H_
#define WEFT_VM_EXECUTABLE_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "base/interruption.h"
#include "base/tensor.h"
#include "vm/carry.h"

namespace weft::vm {

// A parameter or a result, as callers see it.
struct Port {
  struct Dimension {
    int64_t size = -1;  // Negative if known only at run time.
    std::string name;
  };

  std::string name;
  DType dtype = DType::kF32;
  std::optional<std::vector<Dimension>> shape;
  bool is_sequence = false;
  bool is_optional = false;

  std::string TypeString() const;  // "f32[batch,3]"
};

// An output that is an input with more entries along one axis. A State appends to it in place.
struct Growth {
  int input = 0;
  int output = 0;
  int axis = 0;
};

struct Signature {
  std::string name;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  // Inputs whose defaults were compiled in as constants.
  std::vector<std::string> default_names;
  std::vector<Growth> growths;
};

// One kernel launch of a profiled call.
struct LaunchRecord {
  std::string kernel;
  std::vector<std::string> locations;
  int64_t start_ns = 0;  // Since the call began.
  int64_t duration_ns = 0;
  int64_t operations = 0;
  int64_t bytes = 0;  // The sizes of the buffers that it was given.
};

struct LoadOptions {
  int threads = 0;  // By default, the cores that affinity and the cgroup quota allow.
  std::optional<uint64_t> seed;
  bool guard_pages = false;  // Slowly makes a crash of a CPU kernel's access outside its buffers.
};

struct CallOptions {
  std::string function;  // By default, the only one.
  std::vector<LaunchRecord>* profile = nullptr;
  // Leaves tensors of numbers on the target's GPU. Inputs may be there in any case.
  bool results_on_device = false;
  StopConditions stop;
  std::span<Carry> carries;  // For State. A call that succeeds updates them.
};

// A loaded .weftx. It is immutable, and calls may run at the same time.
class Executable {
 public:
  static absl::StatusOr<std::unique_ptr<Executable>> LoadFile(const std::string& path,
                                                              const LoadOptions& options = {});
  static absl::StatusOr<std::unique_ptr<Executable>> Load(std::string_view image,
                                                          const LoadOptions& options = {});
  virtual ~Executable() = default;

  virtual const std::string& target() const = 0;  // "cpu", "cuda" or "cuda-sim"
  virtual const std::vector<Signature>& signatures() const = 0;
  virtual const std::map<std::string, std::string>& metadata() const = 0;

  // Takes inputs in the signature's order. Fails with kFailedPrecondition if,
  // and only if, they break an assumption about shapes, so that code compiled
  // without those would accept them.
  virtual absl::StatusOr<std::vector<HostValue>> Call(std::span<const HostValue> inputs,
                                                      const CallOptions& options = {}) const = 0;
};

// The signature of the function that CallOptions::function would name.
absl::StatusOr<const Signature*> FindSignature(const Executable& executable,
                                               const std::string& function);

// Puts named inputs in the signature's order, with None for those that are left out.
absl::StatusOr<std::vector<HostValue>> PlaceInputs(const Signature& signature,
                                                   const std::map<std::string, HostValue>& inputs);
// The same, and checks them. Optional ones may be left out.
absl::StatusOr<std::vector<HostValue>> OrderInputs(const Signature& signature,
                                                   const std::map<std::string, HostValue>& inputs);

}  // namespace weft::vm

#endif  // WEFT_VM_EXECUTABLE_H_
