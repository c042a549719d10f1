#ifndef WEFT_TOOLS_DIFF_SEARCH_H_
#define WEFT_TOOLS_DIFF_SEARCH_H_

#include <optional>
#include <string>
#include <vector>

#include "tools/diff_sides.h"

// The searches that explain why two sides differ.

namespace weft::tools {

// A call of a model file, and the results that it should have.
struct Trial {
  std::string path;
  ImportOptions model;
  Feed feed;
  PortValues expected;
};

struct Divergence {
  std::string node;    // The first whose result differs.
  int node_count = 0;  // Of `trial`, the smallest part of the model that was found to differ.
  Trial trial;
};

// Runs parts of the model on both sides, and writes the smallest as the case folder `folder`.
// Nothing if the sides agree on the whole.
std::optional<Divergence> FindDivergence(const Trial& whole, const Sides& sides,
                                         const std::string& subject, const std::string& reference,
                                         const std::string& folder);

struct Origin {
  std::string pass;  // Empty if it is before all passes, and kEmitStep if after them.
  std::string description;
};

// Interprets the IR between passes, to find where the results first differ.
Origin FindOrigin(const Trial& trial, CompileOptions options, const CallFlags& call);

}  // namespace weft::tools

#endif  // WEFT_TOOLS_DIFF_SEARCH_H_
