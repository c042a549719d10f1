#ifndef WEFT_VM_SHARED_OBJECT_H_
#define WEFT_VM_SHARED_OBJECT_H_

#include <cstdint>
#include <string>
#include <string_view>

namespace weft::vm {

// Generated host code; see LoopFunction in ir/stmt.h.
using HostEntryPoint = void (*)(int64_t* arguments, int64_t first_task, int64_t end_task,
                                void* scratch, int64_t* error);

// An ELF shared object, loaded from memory.
class SharedObject {
 public:
  // An empty image has no symbols.
  explicit SharedObject(std::string_view image);
  SharedObject(const SharedObject&) = delete;
  SharedObject& operator=(const SharedObject&) = delete;
  ~SharedObject();

  // Fails if there is no such symbol.
  template <typename Pointer>
  Pointer Find(const std::string& name) const {
    return reinterpret_cast<Pointer>(FindAddress(name));
  }

 private:
  void* FindAddress(const std::string& name) const;

  void* handle_ = nullptr;
};

}  // namespace weft::vm

#endif  // WEFT_VM_SHARED_OBJECT_H_
