#ifndef WEFT_CODEGEN_LLVM_TEST_PROGRAM_H_
#define WEFT_CODEGEN_LLVM_TEST_PROGRAM_H_

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "codegen_cpu/machine.h"
#include "ir/stmt.h"

namespace weft::codegen {

// This machine, and those below it whose code it can run.
std::vector<CpuMachine> RunnableMachines();

// For tests: entry points that are compiled together and loaded into this process.
class TestProgram {
 public:
  struct Arguments {
    std::vector<std::pair<Value, void*>> buffers;
    std::vector<std::pair<Expr, int64_t>> symbols;
    int64_t first_task = 0;
    int64_t end_task = 1;
    void* scratch = nullptr;
  };

  // Returns the function's number.
  int Add(LoopFunction function);
  int Add(Block body) { return Add(MakeEntryPoint(std::move(body))); }
  void Load(const CpuMachine& machine);
  // Returns the number of the check that failed, or 0, and its culprit.
  std::array<int64_t, 2> Run(int number, const Arguments& arguments) const;

  std::string Assembly(const CpuMachine& machine) const;

 private:
  std::vector<LoopFunction> functions_;
  std::shared_ptr<void> library_;
};

}  // namespace weft::codegen

#endif  // WEFT_CODEGEN_LLVM_TEST_PROGRAM_H_
