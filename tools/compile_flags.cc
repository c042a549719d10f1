#include "tools/compile_flags.h"

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <system_error>
#include <utility>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/error.h"
#include "base/file.h"
#include "ir/text/printer.h"
#include "tools/values/text.h"

namespace weft::tools {
namespace {

// Splits at the last "=", since a name may contain one.
std::pair<std::string, std::string> SplitAssignment(const std::string& text,
                                                    std::string_view form) {
  const size_t equals = text.rfind('=');
  if (equals == text.npos) Fail("'", text, "' is not of the form ", form);
  return {text.substr(0, equals), text.substr(equals + 1)};
}

void RequirePassOrAll(const std::string& name) {
  const std::vector<std::string> names = PassNames();
  if (name != "all" && std::ranges::count(names, name) == 0) {
    Fail("--print-ir-after: '", name, "' is not one of all, ", absl::StrJoin(names, ", "));
  }
}

DumpSink DumpInto(const std::string& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) Fail("--dump-to: cannot create ", folder, ": ", error.message());
  return [folder](const std::string& name, const std::string& text) {
    WriteFile(absl::StrCat(folder, "/", name), text);
  };
}

}  // namespace

void CompileFlags::Option(CommandLine& command_line, const std::string& name,
                          const std::string& placeholder, const std::string& help,
                          CommandLine::Handler handle) {
  command_line.Option(name, placeholder, help,
                      [this, name, handle = std::move(handle)](const std::string& text) {
                        last_used_ = name;
                        handle(text);
                      });
}

void CompileFlags::Switch(CommandLine& command_line, const std::string& name,
                          const std::string& help, bool& field, bool value) {
  command_line.Switch(name, help, [this, name, &field, value] {
    last_used_ = name;
    field = value;
  });
}

void CompileFlags::AddModelFlags(CommandLine& command_line) {
  command_line.Section("Reading the model");
  Option(command_line, "--shape", "NAME=TYPE", "Fix an input's type, as in ids=1x128xi64",
         [this](const std::string& text) {
           const auto [name, spelling] = SplitAssignment(text, "NAME=1x128xi64");
           const TensorType type = ParseTensorType(spelling);
           model_.input_types[name] = {.dtype = type.dtype, .shape = ToShape(type.shape)};
         });
  Option(command_line, "--dim", "NAME=N", "Fix a named dimension, as in batch=1",
         [this](const std::string& text) {
           const auto [name, size] = SplitAssignment(text, "NAME=1");
           model_.dimensions[name] = ParseInteger(size, 0, kMaxSymbolMagnitude);
         });
  Option(command_line, "--override-default", "NAME",
         "Make an input with a default value into a required one",
         [this](const std::string& name) { model_.overridden_defaults.insert(name); });
  Switch(command_line, "--no-shape-assumptions",
         "Accept every valid call, even one in which dimensions of the same name differ",
         model_.assume_shapes, false);
  Option(command_line, "--weights", "WHERE",
         "embed (default), or inputs to pass the weights to each call by name",
         [this](const std::string& where) {
           if (where != "embed" && where != "inputs") Fail("'", where, "' is not embed or inputs");
           model_.weights_as_inputs = where == "inputs";
         });
}

void CompileFlags::AddCompilerFlags(CommandLine& command_line) {
  command_line.Section("Compiling");
  Option(command_line, "-O", "0..3", "-O0 neither fuses nor rewrites. Default: -O3",
         [this](const std::string& text) {
           compile_.optimization_level = static_cast<int>(ParseInteger(text, 0, 3));
         });
  Option(command_line, "--target", "NAME", "cpu (default), cuda or cuda-sim",
         Store(compile_.target));
  Option(command_line, "--cpu", "NAME", "An LLVM processor name, such as znver3. Default: this one",
         Store(compile_.cpu));
  Option(command_line, "--gpu", "NAME", "The architecture of a GPU target", Store(compile_.gpu));
  Switch(command_line, "--exact-math", "Do not trade rounding error for speed", compile_.exact_math,
         true);
  Switch(command_line, "--demote-i64-to-i32",
         "Store in 32 bits the integers that are proved to fit", compile_.demote_i64, true);
  Option(command_line, "--print-ir-after", "PASS|all", "Print the IR to standard error after PASS",
         AppendCommaSeparated(print_after_));
  Option(command_line, "--dump-to", "DIR", "Write each level, down to assembly, into DIR",
         Store(dump_folder_));
  Switch(command_line, "--time-passes", "Print each pass's time to standard error", time_passes_,
         true);
}

CompileOptions CompileFlags::compile() const {
  std::ranges::for_each(print_after_, RequirePassOrAll);
  CompileOptions options = compile_;
  options.assume_shapes = model_.assume_shapes;
  if (!dump_folder_.empty()) options.dump = DumpInto(dump_folder_);
  if (!time_passes_ && print_after_.empty() && !options.dump) return options;
  options.after_pass = [this, dump = options.dump, number = 0](
                           const std::string& pass, const Module& module, double seconds) mutable {
    if (time_passes_) absl::FPrintF(stderr, "%10.1f ms  %s\n", 1000 * seconds, pass);
    const bool prints = std::ranges::any_of(
        print_after_, [&](const std::string& name) { return name == pass || name == "all"; });
    if (!prints && !dump) return;
    const std::string text = Print(module, {.elide_constants = true});
    if (prints) absl::FPrintF(stderr, "// After %s\n%s", pass, text);
    if (dump) dump(absl::StrFormat("%02d-%s.weft", ++number, pass), text);
  };
  return options;
}

void CompileFlags::RequireUnused(const std::string& path) const {
  if (!last_used_.empty())
    Fail(last_used_, " has no effect on ", path, ", which is already compiled");
}

}  // namespace weft::tools
