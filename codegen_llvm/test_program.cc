#include "codegen_llvm/test_program.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "base/error.h"
#include "base/file.h"

namespace weft::codegen {
namespace {

template <typename Key, typename Mapped>
Mapped Lookup(const std::vector<std::pair<Key, Mapped>>& table, const Key& key) {
  const auto entry = std::ranges::find(table, key, &std::pair<Key, Mapped>::first);
  if (entry == table.end()) Fail("an argument is missing");
  return entry->second;
}

}  // namespace

std::vector<CpuMachine> RunnableMachines() {
  std::vector<CpuMachine> machines = {DescribeCpu("")};
  for (const char* name : {"x86-64-v3", "x86-64"}) {
    const CpuMachine machine = DescribeCpu(name);
    const auto is_present = [&](const std::string& feature) {
      return std::ranges::count(machines[0].RequiredFeatures(), feature) > 0;
    };
    if (machine.vector_bytes < machines[0].vector_bytes &&
        std::ranges::all_of(machine.RequiredFeatures(), is_present)) {
      machines.push_back(machine);
    }
  }
  return machines;
}

int TestProgram::Add(LoopFunction function) {
  function.name = absl::StrCat("function", functions_.size());
  functions_.push_back(std::move(function));
  return static_cast<int>(functions_.size()) - 1;
}

void TestProgram::Load(const CpuMachine& machine) {
  static int count = 0;
  const std::string path = absl::StrCat(std::getenv("TEST_TMPDIR"), "/program", count++, ".so");
  WriteFile(path, CompileForCpu(machine, functions_, nullptr));
  void* library = dlopen(path.c_str(), RTLD_NOW);
  if (library == nullptr) Fail(dlerror());
  library_ = {library, dlclose};
}

std::array<int64_t, 2> TestProgram::Run(int number, const Arguments& arguments) const {
  const LoopFunction& function = functions_[number];
  std::vector<int64_t> words;
  for (const Value& buffer : function.buffers) {
    words.push_back(reinterpret_cast<int64_t>(Lookup(arguments.buffers, buffer)));
  }
  for (const Expr& symbol : function.scalars) words.push_back(Lookup(arguments.symbols, symbol));
  std::array<int64_t, 2> error = {};
  using EntryPoint = void (*)(int64_t*, int64_t, int64_t, void*, int64_t*);
  reinterpret_cast<EntryPoint>(dlsym(library_.get(), function.name.c_str()))(
      words.data(), arguments.first_task, arguments.end_task, arguments.scratch, error.data());
  return error;
}

std::string TestProgram::Assembly(const CpuMachine& machine) const {
  std::string assembly;
  CompileForCpu(machine, functions_, [&](const std::string& name, const std::string& text) {
    if (name.ends_with(".s")) assembly += text;
  });
  return assembly;
}

}  // namespace weft::codegen
