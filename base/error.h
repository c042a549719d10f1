#ifndef WEFT_BASE_ERROR_H_
#define WEFT_BASE_ERROR_H_

#include <exception>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"

namespace weft {

// Carries a failure from deep inside a library to its edge, where Catch
// (base/status.h) turns it into an absl::Status.
class Error : public std::exception {
 public:
  enum class Kind {
    kInvalid,           // Bad input: a model, a file, an argument.
    kUnsupported,       // Valid input that Weft does not handle.
    kBrokenAssumption,  // The call needs a variant compiled without shape
                        // assumptions.
    kExhausted,         // Past a limit on memory or size.
    kInternal,          // A fault in Weft.
  };

  Error(Kind kind, std::string message) : kind_(kind), message_(std::move(message)) {}

  Kind kind() const { return kind_; }
  const char* what() const noexcept override { return message_.c_str(); }

 private:
  Kind kind_;
  std::string message_;
};

template <typename... Parts>
[[noreturn]] void FailAs(Error::Kind kind, const Parts&... parts) {
  throw Error(kind, absl::StrCat(parts...));
}

template <typename... Parts>
[[noreturn]] void Fail(const Parts&... parts) {
  FailAs(Error::Kind::kInvalid, parts...);
}

template <typename... Parts>
[[noreturn]] void Unsupported(const Parts&... parts) {
  FailAs(Error::Kind::kUnsupported, parts...);
}

template <typename... Parts>
[[noreturn]] void InternalError(const Parts&... parts) {
  FailAs(Error::Kind::kInternal, "internal error: ", parts...);
}

// Runs `body`, prefixing any error's message with `context`, such as a file or
// a node.
template <typename Body>
auto WithContext(const std::string& context, Body&& body) {
  try {
    return body();
  } catch (const Error& error) {
    if (context.empty()) throw;
    FailAs(error.kind(), context, ": ", error.what());
  }
}

}  // namespace weft

#endif  // WEFT_BASE_ERROR_H_
