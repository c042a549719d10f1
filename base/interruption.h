#ifndef WEFT_BASE_INTERRUPTION_H_
#define WEFT_BASE_INTERRUPTION_H_

#include <chrono>
#include <functional>
#include <optional>
#include <stdexcept>

namespace weft {

// Ends a call that was asked to stop. It is no Error, since nothing is wrong with the call. Catch
// turns it into kDeadlineExceeded or kCancelled.
class Interruption : public std::runtime_error {
 public:
  explicit Interruption(bool is_late)
      : std::runtime_error(is_late ? "the call has passed its deadline" : "the call was cancelled"),
        is_late_(is_late) {}

  bool is_late() const { return is_late_; }

 private:
  bool is_late_;
};

// When to give up on a call. They are checked between kernels and between trips of a loop, on the
// caller's thread.
struct StopConditions {
  using Clock = std::chrono::steady_clock;

  std::optional<Clock::time_point> deadline;
  std::function<bool()> is_cancelled;

  // Has no deadline if `seconds` is absent, or more than the clock can count.
  static StopConditions After(std::optional<double> seconds) {
    constexpr double kCentury = 3e9;
    if (!seconds || !(*seconds < kCentury)) return {};
    const std::chrono::duration<double> wait(*seconds > 0 ? *seconds : 0);
    return {Clock::now() + std::chrono::duration_cast<Clock::duration>(wait)};
  }

  void Check() const {
    if (deadline && Clock::now() >= *deadline) throw Interruption(/*is_late=*/true);
    if (is_cancelled && is_cancelled()) throw Interruption(/*is_late=*/false);
  }
};

}  // namespace weft

#endif  // WEFT_BASE_INTERRUPTION_H_
