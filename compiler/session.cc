#include "compiler/session.h"

#include <malloc.h>

#include <algorithm>
#include <mutex>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/file.h"
#include "base/status.h"
#include "compiler/cache_key.h"
#include "compiler/compile_to_parts.h"
#include "compiler/signature_of.h"
#include "ir/text/parser.h"
#include "ops/standard.h"
#include "vm/format.h"
#include "vm/load_parts.h"

namespace weft {
namespace {

// Besides the first. Each has its own copy of the weights.
constexpr size_t kMaxVariants = 4;

using Results = absl::StatusOr<std::vector<HostValue>>;

struct VariantKey {
  std::set<std::string> overridden_defaults;
  bool assume_shapes = true;

  bool operator==(const VariantKey&) const = default;
};

// Gives a digest of the model as it is now.
using ModelDigest = std::function<std::string(const Cache& cache)>;

class VariantSession final : public Session {
 public:
  explicit VariantSession(std::unique_ptr<vm::Executable> executable)
      : first_(std::move(executable)) {}

  VariantSession(ModelSource source, ModelDigest digest, const SessionOptions& options)
      : source_(std::move(source)),
        digest_(std::move(digest)),
        options_(options),
        cache_(options.cache),
        first_digest_(CurrentDigest()),
        first_key_{options.model.overridden_defaults,
                   options.model.assume_shapes && options.compile.assume_shapes},
        first_(Build(first_key_)) {}

  const vm::Executable& executable() const override { return *first_; }

  absl::StatusOr<std::vector<vm::Port>> OverridableInputs() const override {
    return Catch([&] {
      std::vector<vm::Port> ports;
      const std::vector<std::string>& names = OrFail(vm::FindSignature(*first_, ""))->default_names;
      if (!source_ || names.empty()) return ports;
      ImportOptions all = options_.model;
      all.overridden_defaults.insert(names.begin(), names.end());
      ports = SignatureOf(source_(all).functions.front()).inputs;
      std::erase_if(
          ports, [&](const vm::Port& port) { return std::ranges::count(names, port.name) == 0; });
      return ports;
    });
  }

  Results Call(std::span<const HostValue> inputs, const vm::CallOptions& options) const override {
    return WithVariant({}, [&](const vm::Executable& code) { return code.Call(inputs, options); });
  }

  Results Run(const std::map<std::string, HostValue>& inputs,
              const vm::CallOptions& options) const override {
    const auto signature = vm::FindSignature(*first_, options.function);
    if (!signature.ok()) return signature.status();
    std::set<std::string> overridden;
    for (const std::string& name : (*signature)->default_names) {
      if (inputs.contains(name)) overridden.insert(name);
    }
    return WithVariant(overridden, [&](const vm::Executable& code) {
      return Catch([&] {
        const vm::Signature& own = *OrFail(vm::FindSignature(code, options.function));
        return OrFail(code.Call(OrFail(vm::OrderInputs(own, inputs)), options));
      });
    });
  }

 private:
  // Runs `call` on a variant that takes `overridden`, and if need be again without assumptions.
  template <typename Caller>
  Results WithVariant(const std::set<std::string>& overridden, const Caller& call) const {
    if (!source_) return call(*first_);
    VariantKey key = first_key_;
    key.overridden_defaults.insert(overridden.begin(), overridden.end());
    const auto call_variant = [&]() -> Results {
      if (key == first_key_) return call(*first_);
      const auto variant = Catch([&] { return Variant(key); });
      return variant.ok() ? call(**variant) : variant.status();
    };
    Results results = call_variant();
    if (!key.assume_shapes || !absl::IsFailedPrecondition(results.status())) return results;
    key.assume_shapes = false;
    return call_variant();
  }

  std::shared_ptr<const vm::Executable> Variant(const VariantKey& key) const {
    const std::lock_guard lock(mutex_);
    auto found = std::ranges::find(variants_, key, &Entry::first);
    if (found == variants_.end()) {
      Entry entry(key, Build(key));
      if (variants_.size() == kMaxVariants) variants_.pop_back();
      found = variants_.insert(variants_.end(), std::move(entry));
    }
    std::rotate(variants_.begin(), found, found + 1);
    return variants_.front().second;
  }

  std::unique_ptr<vm::Executable> Build(const VariantKey& key) const {
    SessionOptions options = options_;
    options.model.overridden_defaults = key.overridden_defaults;
    options.model.assume_shapes = options.compile.assume_shapes = key.assume_shapes;
    if (options.model.registry == nullptr) options.model.registry = options.compile.registry;
    if (options.compile.registry == nullptr) options.compile.registry = options.model.registry;
    std::string cache_key;
    if (!first_digest_.empty()) {
      cache_key = CacheKey(first_digest_, options.model, options.compile);
      if (auto cached = cache_.Load(cache_key, options.load)) return cached;
    }
    vm::Parts parts = OrFail(CompileToParts(source_(options.model), options.compile));
    if (!cache_key.empty()) {
      if (CurrentDigest() != first_digest_) Fail("the model has changed since it was opened");
      cache_.Store(cache_key, parts);
    }
    auto executable = OrFail(vm::LoadParts(std::move(parts), options.load));
    malloc_trim(0);  // The heap would keep what compiling took, which can exceed the model.
    return executable;
  }

  // Empty if the cache is not to be used. The importer reports a model that cannot be read.
  std::string CurrentDigest() const {
    if (!digest_ || !cache_.enabled() || !IsCacheable(options_.model, options_.compile)) return "";
    return Catch([&] { return digest_(cache_); }).value_or("");
  }

  using Entry = std::pair<VariantKey, std::shared_ptr<const vm::Executable>>;

  const ModelSource source_;  // Empty for an executable file.
  const ModelDigest digest_;  // Empty unless the model is a file or bytes.
  const SessionOptions options_;
  const Cache cache_;
  const std::string first_digest_;
  const VariantKey first_key_;
  const std::unique_ptr<vm::Executable> first_;
  mutable std::mutex mutex_;
  mutable std::vector<Entry> variants_;  // The most recently used comes first.
};

}  // namespace

absl::StatusOr<Module> LoadModel(const std::string& path, const ImportOptions& options) {
  return Catch([&] {
    if (path.ends_with(".onnx") || path.ends_with(".onnxtxt") || path.ends_with(".mlir")) {
      return OrFail(ImportOnnxFile(path, options));
    }
    if (path.ends_with(".weftx")) Fail(path, ": it is a compiled executable, not a model");
    if (!path.ends_with(".weft")) {
      return WithContext(
          "read as binary ONNX, since it is not named .onnxtxt, .mlir, .weft or .weftx",
          [&] { return OrFail(ImportOnnxFile(path, options)); });
    }
    if (options.weights_as_inputs) Unsupported(path, ": only ONNX models have named weights");
    return OrFail(ParseModule(ReadTextFile(path), path,
                              options.registry != nullptr ? *options.registry : StandardOperators(),
                              {.assume_shapes = options.assume_shapes,
                               .input_types = options.input_types,
                               .dimensions = options.dimensions,
                               .allow_unknown_dimensions = options.allow_unknown_dimensions,
                               .inputs_only = options.inputs_only,
                               .locates_calls = true}));
  });
}

absl::StatusOr<std::unique_ptr<Session>> Session::Open(const std::string& path,
                                                       const SessionOptions& options) {
  return Catch([&]() -> std::unique_ptr<Session> {
    if (path.ends_with(".weftx")) {
      return std::make_unique<VariantSession>(OrFail(vm::Executable::LoadFile(path, options.load)));
    }
    return std::make_unique<VariantSession>(
        [path](const ImportOptions& model) { return OrFail(LoadModel(path, model)); },
        [path](const Cache& cache) { return DigestOfModelFile(path, cache); }, options);
  });
}

absl::StatusOr<std::unique_ptr<Session>> Session::FromBytes(std::string_view model,
                                                            const SessionOptions& options) {
  return Catch([&]() -> std::unique_ptr<Session> {
    if (vm::LooksLikeImage(model)) {
      return std::make_unique<VariantSession>(OrFail(vm::Executable::Load(model, options.load)));
    }
    const std::string digest = options.cache.directory.empty() ? "" : DigestOf(model);
    return std::make_unique<VariantSession>(
        [model](const ImportOptions& how) { return OrFail(ImportOnnxBytes(model, how)); },
        [digest](const Cache&) { return digest; }, options);
  });
}

absl::StatusOr<std::unique_ptr<Session>> Session::Create(ModelSource source,
                                                         const SessionOptions& options) {
  return Catch([&]() -> std::unique_ptr<Session> {
    return std::make_unique<VariantSession>(std::move(source), nullptr, options);
  });
}

}  // namespace weft
