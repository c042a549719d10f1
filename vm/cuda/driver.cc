#include "vm/cuda/driver.h"

#include <dlfcn.h>

#include "base/error.h"

namespace weft::vm::cuda {
namespace {

template <typename Function>
void Resolve(void* library, const char* name, Function& function) {
  function = reinterpret_cast<Function>(dlsym(library, name));
  if (function == nullptr) Unsupported("the NVIDIA driver is too old: it lacks ", name);
}

}  // namespace

void Driver::Check(CUresult result, std::string_view action) const {
  if (result == CUDA_SUCCESS) return;
  const char* reason = nullptr;
  cuGetErrorString(result, &reason);
  FailAs(result == CUDA_ERROR_OUT_OF_MEMORY ? Error::Kind::kExhausted : Error::Kind::kInvalid,
         "cannot ", action, ": ", reason != nullptr ? reason : "unknown error", " (CUDA error ",
         static_cast<int>(result), ")");
}

Driver OpenDriver(const char* library) {
  void* handle = dlopen(library, RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) {
    Unsupported("the target cuda needs an NVIDIA GPU and its driver (", dlerror(),
                "); without one, use --target=cpu or --target=cuda-sim");
  }
  Driver driver;
  // The second macro lets cuda.h rename the function before it is quoted.
#define WEFT_QUOTE(name) #name
#define WEFT_RESOLVE(name) Resolve(handle, WEFT_QUOTE(name), driver.name);
  WEFT_CUDA_FUNCTIONS(WEFT_RESOLVE)
#undef WEFT_RESOLVE
#undef WEFT_QUOTE
  return driver;
}

bool HasGpu() {
  try {
    const Driver driver = OpenDriver();
    CUdevice device = 0;
    return driver.cuInit(0) == CUDA_SUCCESS && driver.cuDeviceGet(&device, 0) == CUDA_SUCCESS;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace weft::vm::cuda
