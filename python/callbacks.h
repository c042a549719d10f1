#ifndef WEFT_PYTHON_CALLBACKS_H_
#define WEFT_PYTHON_CALLBACKS_H_

#include <chrono>

#include "base/interruption.h"
#include "ir/registry.h"
#include "nanobind/nanobind.h"

// The ways in which a call comes back into Python. An exception from there stays pending on the
// thread while the call unwinds, and is then the one that the caller sees.

namespace weft::python {

// Adds register_function and register_operator.
void DefineCallbacks(nanobind::module_& module);

// The standard operators with those that were registered, or null if none was. It needs the GIL,
// and its result lasts as long as the process.
const Registry* CustomRegistry();

// Lets Ctrl-C and the fields of RunOptions stop one call.
class CallWatcher {
 public:
  explicit CallWatcher(nanobind::handle run_options) : run_options_(run_options) {}

  // It needs the GIL, and its result refers to this watcher.
  StopConditions Start();

 private:
  bool IsCancelled();
  bool IsTerminated() const;

  nanobind::handle run_options_;
  std::chrono::nanoseconds last_look_ = {};
};

}  // namespace weft::python

#endif  // WEFT_PYTHON_CALLBACKS_H_
