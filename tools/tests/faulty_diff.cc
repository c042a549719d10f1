// weft-diff over a compiler with planted faults: after inline_maps it computes a cosine for each
// sine of an absolute value, and it crashes on a tangent.

#include <cstdlib>

#include "ir/traverse.h"
#include "tools/diff_command.h"

namespace weft {
namespace {

Expr Miscompile(const Expr& x) {
  if (x.is(ExprKind::kTan)) std::abort();
  const bool is_target = x.is(ExprKind::kSin) && x.operand(0).is(ExprKind::kAbs);
  return is_target ? Apply(ExprKind::kCos, x.operands()) : x;
}

void Plant(const std::string& pass, const Module& module, double /*seconds*/) {
  if (pass != "inline_maps") return;
  for (Node& node : const_cast<Module&>(module).functions[0].body.nodes) {
    for (Stage& stage : node.kernel.stages) MapBody(stage, BottomUp(Miscompile));
  }
}

}  // namespace
}  // namespace weft

int main(int argc, char** argv) {
  weft::tools::CommandLine command_line("faulty_diff", "", {});
  weft::tools::DiffCommand command(command_line);
  return command_line.Run(argc, argv, [&] { return command.Run(weft::Plant); });
}
