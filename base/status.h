#ifndef WEFT_BASE_STATUS_H_
#define WEFT_BASE_STATUS_H_

#include <type_traits>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace weft {

// Converts the exception being handled. A broken assumption becomes
// kFailedPrecondition.
absl::Status CurrentExceptionStatus();

// Runs `body` at the edge of a library, and returns its result or its error.
template <typename Body, typename Result = std::invoke_result_t<Body>>
std::conditional_t<std::is_void_v<Result>, absl::Status, absl::StatusOr<Result>> Catch(
    Body&& body) {
  try {
    if constexpr (std::is_void_v<Result>) {
      body();
      return absl::OkStatus();
    } else {
      return body();
    }
  } catch (...) {
    return CurrentExceptionStatus();
  }
}

// The reverse of Catch, for calling one library from inside another.
void OrFail(const absl::Status& status);

template <typename T>
T OrFail(absl::StatusOr<T> result) {
  OrFail(result.status());
  return *std::move(result);
}

}  // namespace weft

#endif  // WEFT_BASE_STATUS_H_
