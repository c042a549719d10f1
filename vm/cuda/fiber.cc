// The fortified longjmp refuses to change stacks.
#undef _FORTIFY_SOURCE

#include "vm/cuda/fiber.h"

#include <sys/mman.h>
#include <ucontext.h>

#include <new>

#include "vm/memory.h"

namespace weft::vm::cuda {
namespace {

// As much as a GPU's thread may have. Pages cost nothing until they are touched, and the odd size
// spreads the tops of the stacks over the cache.
constexpr int64_t kStackBytes = 516 << 10;

thread_local Fiber* starting = nullptr;

}  // namespace

Fiber::Fiber(void (*body)())
    : body_(body),
      stack_(mmap(nullptr, kStackBytes, PROT_READ | PROT_WRITE,
                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0)) {
  if (stack_ == MAP_FAILED) throw std::bad_alloc();
}

Fiber::~Fiber() { munmap(stack_, kStackBytes); }

// A context switch makes a system call, so it only starts the fiber. Jumps do the rest.
void Fiber::Resume() {
  if (_setjmp(outside_) != 0) return;
  if (is_started_) _longjmp(inside_, 1);
  is_started_ = true;
  starting = this;
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {.ss_sp = stack_, .ss_size = kStackBytes};
  context.uc_link = nullptr;
  makecontext(&context, Start, 0);
  setcontext(&context);
}

void Fiber::Yield() {
  if (_setjmp(inside_) == 0) _longjmp(outside_, 1);
}

bool Fiber::IsOnStack(int64_t address) const {
  return address >= ToAddress(stack_) && address < ToAddress(stack_) + kStackBytes;
}

void Fiber::Start() {
  for (Fiber* self = starting;; self->Yield()) self->body_();
}

}  // namespace weft::vm::cuda
