#include "codegen_llvm/link.h"

#include <mutex>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "base/error.h"
#include "base/file.h"
#include "lld/Common/Driver.h"
#include "llvm/ADT/SmallString.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/raw_ostream.h"

LLD_HAS_DRIVER(elf)

namespace weft::codegen {

std::string LinkSharedObject(const std::vector<std::string>& inputs, const std::string& soname) {
  llvm::SmallString<64> folder;  // lld reads and writes only files.
  if (const std::error_code error = llvm::sys::fs::createUniqueDirectory("weft-link", folder)) {
    Fail("cannot make a temporary folder for linking (see TMPDIR): ", error.message());
  }
  const absl::Cleanup remove = [&] { (void)llvm::sys::fs::remove_directories(folder); };
  const std::string output = absl::StrCat(folder.c_str(), "/image.so");

  // Threads of lld's own would be gone in a forked child, which would then wait for them.
  std::vector<std::string> arguments = {"ld.lld", "-shared", "--threads=1", "-o", output};
  if (!soname.empty()) arguments.push_back("--soname=" + soname);
  for (const std::string& input : inputs) {
    arguments.push_back(absl::StrCat(folder.c_str(), "/", arguments.size(), ".o"));
    WriteFile(arguments.back(), input);
  }
  std::vector<const char*> pointers;
  for (const std::string& argument : arguments) pointers.push_back(argument.c_str());

  std::string errors;
  llvm::raw_string_ostream stream(errors);
  static std::mutex mutex;  // lld keeps global state.
  const std::lock_guard lock(mutex);
  if (lld::lldMain(pointers, stream, stream, {{lld::Gnu, &lld::elf::link}}).retCode != 0) {
    InternalError("linking failed: ", errors);
  }
  return ReadFile(output);
}

}  // namespace weft::codegen
