#ifndef WEFT_IMPORTER_MODEL_SLICER_H_
#define WEFT_IMPORTER_MODEL_SLICER_H_

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/tensor.h"

namespace weft {

// Cuts smaller models out of one. The nodes of its main graph are numbered in an order in which
// they can run. Methods throw Error.
class ModelSlicer {
 public:
  using Values = std::map<std::string, HostValue>;

  struct Slice {
    std::string bytes;  // A binary model without external data.
    std::vector<std::string> inputs;
    int node_count = 0;
  };

  // Takes what ImportOnnxFile does.
  explicit ModelSlicer(const std::string& path);
  ~ModelSlicer();

  int node_count() const;
  std::string NameOf(int node) const;
  int ProducerOf(const std::string& value) const;
  std::vector<std::string> outputs() const;
  // What the nodes before `end` compute, and later nodes or the caller read. A constant is not
  // among them, so that a slice that needs one has it.
  std::vector<std::string> LiveAt(int end) const;

  // The model that computes `outputs`, and takes `given` as inputs rather than computing them.
  // An output that is among `examples` is declared to have that value's type.
  Slice Cut(const std::vector<std::string>& outputs, const Values& given = {},
            const Values& examples = {}) const;

 private:
  struct State;

  std::unique_ptr<State> state_;
};

}  // namespace weft

#endif  // WEFT_IMPORTER_MODEL_SLICER_H_
