#ifndef WEFT_TOOLS_MACHINE_LIMITS_H_
#define WEFT_TOOLS_MACHINE_LIMITS_H_

#include <array>
#include <cstdint>
#include <string>

namespace weft::tools {

// The best rates of this machine's processor, which no kernel can beat.
struct MachineLimits {
  // Buffers that fit a core's own cache, a shared one, and neither.
  static constexpr std::array<int64_t, 3> kSizes = {256 << 10, 8 << 20, 256 << 20};

  // Takes about a second.
  static MachineLimits Measure(int threads);

  // The least nanoseconds for that many f32 operations and bytes of buffers.
  double Floor(double operations, double bytes) const;
  // One line: "limits: gflops=410.2 read_gbs_256KB=..."
  std::string ToString() const;

  double operations_per_ns = 0;
  std::array<double, kSizes.size()> bytes_per_ns = {};
};

}  // namespace weft::tools

#endif  // WEFT_TOOLS_MACHINE_LIMITS_H_
