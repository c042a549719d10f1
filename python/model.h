#ifndef WEFT_PYTHON_MODEL_H_
#define WEFT_PYTHON_MODEL_H_

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "base/status.h"
#include "compiler/session.h"
#include "nanobind/nanobind.h"
#include "python/arrays.h"
#include "vm/state.h"

namespace weft::python {

namespace nb = nanobind;

// Names and messages come from models, which need not be valid UTF-8.
nb::object Text(std::string_view text);
std::string NameFrom(nb::handle name);

// A loaded model, with what makes calls on it quick.
class Model {
 public:
  // `source` is a path or the bytes of a model.
  Model(nb::object source, const SessionOptions& options);
  const Session& session() const { return *session_; }
  const vm::Signature& signature() const { return signature_; }

  nb::list Run(nb::handle output_names, nb::handle feed, const vm::CallOptions& options);

  // By default, gives the outputs that are not bound.
  nb::list Run(vm::State& state, nb::handle output_names, nb::handle feed,
               const vm::CallOptions& options);
  static nb::object Read(vm::State& state, int output);
  int FindOutput(nb::handle name) const;

  const std::vector<vm::Port>& OverridableInputs();

 private:
  using Positions = absl::InlinedVector<int, 8>;

  static std::unique_ptr<Session> Open(nb::handle source, const SessionOptions& options);
  Positions FindOutputs(nb::handle names) const;

  std::vector<HostValue> Call(nb::handle feed, const vm::CallOptions& options);

  // For a feed that overrides a default, leaves out an optional input, or is wrong.
  std::vector<HostValue> CallByName(nb::handle feed, const vm::CallOptions& options);
  std::map<std::string, HostValue> ReadFeed(nb::handle feed, Borrowed& borrowed);

  const nb::object source_;  // Variants are compiled from its bytes.
  const std::unique_ptr<Session> session_;
  const vm::Signature& signature_;
  std::vector<nb::object> input_names_;
  nb::dict output_positions_;
  std::optional<std::vector<vm::Port>> overridable_;
};

// A model that leaves the rank or the element type of an input open. It is compiled for those that
// calls have.
class OpenModel {
 public:
  // Null if it has no such input.
  static std::shared_ptr<OpenModel> Find(const nb::object& source, const SessionOptions& options);
  OpenModel(nb::object source, SessionOptions options, vm::Signature signature)
      : source_(std::move(source)),
        options_(std::move(options)),
        signature_(std::move(signature)) {}

  const std::string& target() const { return options_.compile.target; }
  const std::vector<vm::Port>& inputs() const { return signature_.inputs; }

  std::shared_ptr<Model> For(nb::handle feed);

 private:
  using Key = std::vector<std::pair<DType, size_t>>;

  const nb::object source_;
  const SessionOptions options_;
  const vm::Signature signature_;
  std::map<Key, std::shared_ptr<Model>> models_;
};

}  // namespace weft::python

#endif  // WEFT_PYTHON_MODEL_H_
