#ifndef WEFT_TOOLS_VALUES_OUTPUT_FILES_H_
#define WEFT_TOOLS_VALUES_OUTPUT_FILES_H_

#include <cstdint>
#include <string>
#include <vector>

#include "base/tensor.h"
#include "vm/executable.h"

namespace weft::tools {

// Where the values of --output send a call's results: "@all.npz" alone, or for each result one of
// "@file.npy", "@file.pb", "@file.bin", "-" to print it, and "" to drop it.
class OutputPlan {
 public:
  // A single "-" or "" serves for all results. Fails for destinations that cannot take `ports`.
  OutputPlan(std::vector<std::string> destinations, std::vector<vm::Port> ports);

  // Writes the files, none unless all can be encoded, and returns the text to print.
  std::string Write(const std::vector<HostValue>& results, int64_t max_printed_elements) const;

 private:
  bool is_archive() const;

  std::vector<std::string> destinations_;
  std::vector<vm::Port> ports_;
};

}  // namespace weft::tools

#endif  // WEFT_TOOLS_VALUES_OUTPUT_FILES_H_
