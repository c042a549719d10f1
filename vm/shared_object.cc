#include "vm/shared_object.h"

#include <dlfcn.h>
#include <sys/mman.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>

#include "base/error.h"

namespace weft::vm {
namespace {

// dlopen answers a path that it has seen with the object that it loaded then, although the
// descriptor has since been closed and reused. So the path also spells a serial number, in binary
// digits that lead nowhere. The address of the counter tells copies of this library apart.
std::string UniquePath(int descriptor) {
  static std::atomic<uint64_t> serial = 0;
  std::string path = "/proc/self/fd/";
  for (uint64_t bits : {reinterpret_cast<uint64_t>(&serial), serial++}) {
    for (; bits != 0; bits /= 2) path += bits % 2 == 0 ? "./" : ".//";
  }
  return absl::StrCat(path, descriptor);
}

}  // namespace

SharedObject::SharedObject(std::string_view image) {
  if (image.empty()) return;
  const int descriptor = memfd_create("weft", MFD_CLOEXEC);
  const std::unique_ptr<FILE, int (*)(FILE*)> file(fdopen(descriptor, "w"), std::fclose);
  if (file == nullptr || std::fwrite(image.data(), 1, image.size(), file.get()) != image.size() ||
      std::fflush(file.get()) != 0) {
    Fail("cannot hold the compiled code in memory: ", std::strerror(errno));
  }
  handle_ = dlopen(UniquePath(descriptor).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle_ == nullptr) Fail("cannot load the compiled code: ", dlerror());
}

SharedObject::~SharedObject() {
  if (handle_ != nullptr) dlclose(handle_);
}

void* SharedObject::FindAddress(const std::string& name) const {
  void* address = handle_ == nullptr ? nullptr : dlsym(handle_, name.c_str());
  if (address == nullptr) Fail("the compiled code lacks '", name, "'");
  return address;
}

}  // namespace weft::vm
