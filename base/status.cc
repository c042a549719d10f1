#include "base/status.h"

#include <exception>
#include <new>
#include <utility>

#include "base/error.h"
#include "base/interruption.h"

namespace weft {
namespace {

constexpr std::pair<Error::Kind, absl::StatusCode> kCodes[] = {
    {Error::Kind::kInvalid, absl::StatusCode::kInvalidArgument},
    {Error::Kind::kUnsupported, absl::StatusCode::kUnimplemented},
    {Error::Kind::kBrokenAssumption, absl::StatusCode::kFailedPrecondition},
    {Error::Kind::kExhausted, absl::StatusCode::kResourceExhausted},
    {Error::Kind::kInternal, absl::StatusCode::kInternal},
};

}  // namespace

absl::Status CurrentExceptionStatus() {
  try {
    throw;
  } catch (const Error& error) {
    for (auto [kind, code] : kCodes) {
      if (kind == error.kind()) return {code, error.what()};
    }
    return absl::UnknownError(error.what());
  } catch (const Interruption& stop) {
    return stop.is_late() ? absl::DeadlineExceededError(stop.what())
                          : absl::CancelledError(stop.what());
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError("out of memory");
  } catch (const std::exception& error) {
    return absl::UnknownError(error.what());
  }
}

void OrFail(const absl::Status& status) {
  if (status.ok()) return;
  if (absl::IsCancelled(status) || absl::IsDeadlineExceeded(status)) {
    throw Interruption(absl::IsDeadlineExceeded(status));
  }
  for (auto [kind, code] : kCodes) {
    if (code == status.code()) FailAs(kind, status.message());
  }
  Fail(status.message());
}

}  // namespace weft
