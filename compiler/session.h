#ifndef WEFT_COMPILER_SESSION_H_
#define WEFT_COMPILER_SESSION_H_

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "base/tensor.h"
#include "compiler/cache.h"
#include "compiler/compiler.h"
#include "importer/importer.h"
#include "ir/graph.h"
#include "vm/executable.h"

namespace weft {

// Reads a .onnx, .onnxtxt, .mlir or .weft file.
absl::StatusOr<Module> LoadModel(const std::string& path, const ImportOptions& options = {});

struct SessionOptions {
  ImportOptions model;
  CompileOptions compile;  // Shapes are assumed only if both this and `model` allow it.
  vm::LoadOptions load;
  CacheOptions cache;  // Not used by Create, nor with a registry or an observer.
};

// A model, ready to run. A call that breaks an assumption about shapes, or overrides a default,
// compiles a variant that serves it; the most recently used ones are kept. Calls may run at the
// same time.
class Session {
 public:
  // Gives the model as `options` ask. It is called again for each variant, and throws Error.
  using ModelSource = std::function<Module(const ImportOptions& options)>;

  // Loads a .weftx file, which has no variants, or compiles anything that LoadModel reads.
  static absl::StatusOr<std::unique_ptr<Session>> Open(const std::string& path,
                                                       const SessionOptions& options = {});
  // Compiles a serialized ONNX model, which must outlive the session.
  static absl::StatusOr<std::unique_ptr<Session>> FromBytes(std::string_view model,
                                                            const SessionOptions& options = {});
  static absl::StatusOr<std::unique_ptr<Session>> Create(ModelSource source,
                                                         const SessionOptions& options = {});
  virtual ~Session() = default;

  // The first variant, which has the signatures and the metadata.
  virtual const vm::Executable& executable() const = 0;

  // The inputs whose defaults Run can override. It imports the model again.
  virtual absl::StatusOr<std::vector<vm::Port>> OverridableInputs() const = 0;

  // Takes the inputs in the signature's order.
  virtual absl::StatusOr<std::vector<HostValue>> Call(
      std::span<const HostValue> inputs, const vm::CallOptions& options = {}) const = 0;
  // Takes them by name. Optional inputs may be left out, and defaults overridden.
  virtual absl::StatusOr<std::vector<HostValue>> Run(const std::map<std::string, HostValue>& inputs,
                                                     const vm::CallOptions& options = {}) const = 0;
};

}  // namespace weft

#endif  // WEFT_COMPILER_SESSION_H_
