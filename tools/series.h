#ifndef WEFT_TOOLS_SERIES_H_
#define WEFT_TOOLS_SERIES_H_

#include <memory>
#include <string>
#include <vector>

#include "tools/command_line.h"
#include "tools/runner.h"
#include "tools/values/named_value.h"
#include "vm/state.h"

namespace weft::tools {

// The flags that make several calls, with state between them.
class Series {
 public:
  void AddTo(CommandLine& command_line);
  bool is_wanted() const { return !bindings_.empty() || !later_inputs_.empty(); }

  // Makes all the calls, the first with `feed`. Gives the last one's results, bound or not.
  std::vector<HostValue> Run(const Runner& runner, const CallFlags& flags, Feed feed) const;

  // Makes all but the last, and leaves its inputs in `feed`. Each call of the result is that last
  // one, from the same state, and gives nothing.
  Runner BeforeLastCall(const Runner& runner, const CallFlags& flags, Feed& feed) const;

 private:
  std::unique_ptr<vm::State> RunAllButLast(const Runner& runner, const CallFlags& flags,
                                           Feed& feed) const;

  std::vector<vm::Binding> bindings_;
  std::vector<std::string> later_inputs_;
};

}  // namespace weft::tools

#endif  // WEFT_TOOLS_SERIES_H_
