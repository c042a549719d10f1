#ifndef WEFT_IR_TEXT_PRINTER_H_
#define WEFT_IR_TEXT_PRINTER_H_

#include <string>

#include "ir/graph.h"
#include "ir/stmt.h"

// Writes the text form that docs/ir.md describes.

namespace weft {

struct PrintOptions {
  // Leaves out the elements of large constants, so that the text no longer parses.
  bool elide_constants = false;
};

std::string Print(const Module& module, const PrintOptions& options = {});

// For dumps: the function, after those that it calls. This level is not parsed.
std::string Print(const LoopFunction& function);

}  // namespace weft

#endif  // WEFT_IR_TEXT_PRINTER_H_
