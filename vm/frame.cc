#include "vm/frame.h"

#include <algorithm>
#include <bit>
#include <chrono>
#include <optional>
#include <ranges>
#include <string>
#include <string_view>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "base/error.h"
#include "base/message.h"
#include "vm/format.h"
#include "vm/memory.h"
#include "vm/program.pb.h"

namespace weft::vm {
namespace {

using Clock = std::chrono::steady_clock;
using Registers = google::protobuf::RepeatedField<int32_t>;

constexpr std::string_view kAssumptionAdvice =
    "; the model was compiled assuming otherwise: compile it with --no-shape-assumptions";

// A value that is on the host, on the device, or on both.
struct Cell {
  const HostValue* borrowed = nullptr;  // An input or a constant, in place of `owned`.
  HostValue owned;
  std::optional<Tensor> on_device;

  const HostValue& on_host() const { return borrowed != nullptr ? *borrowed : owned; }
  bool needs_download() const { return on_device && std::holds_alternative<None>(on_host()); }
  // Its type is valid on either side. Null if it is not a tensor.
  const Tensor* tensor() const { return on_device ? &*on_device : std::get_if<Tensor>(&on_host()); }
};

class BytecodeFrame final : public Frame {
 public:
  BytecodeFrame(const LoadedProgram& loaded, int function)
      : loaded_(loaded),
        function_(loaded.program->functions(function)),
        signature_(loaded.signatures[function]),
        traits_(loaded.device->traits()),
        stream_(loaded.device->NewStream()),
        registers_(function_.registers().begin(), function_.registers().end()),
        cells_(function_.cell_count()) {
    registers_[kRegisterFileRegister] = ToAddress(registers_.data());
    registers_[kWorkersRegister] = traits_.workers;
    for (int r : function_.weight_registers()) registers_[r] += traits_.weights_address;
    for (int r : function_.constant_registers()) {
      registers_[r] = ToAddress(std::get<Tensor>(loaded.constants[registers_[r]]).data());
    }
  }

  std::vector<HostValue> Run(std::span<const HostValue> inputs,
                             const CallOptions& options) override {
    profile_ = options.profile;
    stop_ = &options.stop;
    if (profile_ != nullptr) start_ = Clock::now();
    carries_ = options.carries;
    carry_of_output_.assign(function_.results_size(), nullptr);
    for (Carry& carry : carries_) carry_of_output_[carry.output] = &carry;
    std::vector<HostValue> results =
        RunInstructions(inputs, options.results_on_device && !traits_.is_host());
    for (int i = 0; i < std::ssize(results); ++i) {
      if (auto* tensor = std::get_if<Tensor>(&results[i]);
          tensor && !StaysPut(i, *tensor, inputs)) {
        MakeUnshared(*tensor);
      }
      if (auto* sequence = std::get_if<Sequence>(&results[i])) {
        for (Tensor& element : sequence->elements) MakeUnshared(element);
      }
    }
    UpdateCarries(results);
    return results;
  }

 private:
  // Whether the result `output` is carried, in the memory that it had after the call before.
  bool StaysPut(int output, const Tensor& result, std::span<const HostValue> inputs) const {
    const Carry* carry = carry_of_output_[output];
    if (carry == nullptr || !carry->is_own) return false;
    const auto* input = std::get_if<Tensor>(&inputs[carry->input]);
    return input != nullptr && input->data() == result.data();
  }

  // Null unless the growth's output is carried to its own input.
  Carry* CarryOf(const proto::Growth& growth) const {
    Carry* carry = carry_of_output_[growth.output()];
    return carry != nullptr && carry->input == growth.input() ? carry : nullptr;
  }

  void TakeCarries(std::span<const HostValue> inputs) {
    for (const proto::Growth& growth : function_.growths()) {
      const Carry* carry = CarryOf(growth);
      registers_[growth.spare_register()] = carry != nullptr ? carry->spare : -1;
    }
    // The room may come from another variant of the model, which knew a growth that this does not.
    for (const Carry& carry : carries_) {
      const auto takes_room = [&](const proto::Growth& growth) {
        return CarryOf(growth) == &carry;
      };
      if (carry.spare == 0 || std::ranges::any_of(function_.growths(), takes_room)) continue;
      cells_[carry.input] = {.owned = carry.DenseCopy(inputs[carry.input])};
    }
  }

  void UpdateCarries(std::vector<HostValue>& results) {
    for (Carry& carry : carries_) carry = {carry.input, carry.output, /*is_own=*/true};
    for (const proto::Growth& growth : function_.growths()) {
      Carry* carry = CarryOf(growth);
      if (carry == nullptr) continue;
      carry->axis = growth.axis();
      carry->spare = registers_[growth.new_spare_register()];
      auto& result = std::get<Tensor>(results[carry->output]);
      result = Lengthened(result, carry->axis, -carry->spare);
    }
  }

  // Copies what an input, a constant or another result also holds.
  void MakeUnshared(Tensor& tensor) {
    if (tensor.storage().use_count() == 1) return;
    tensor = tensor.residence() == Residence::kHost ? tensor.Clone() : stream_->Duplicate(tensor);
  }

  void TakeInputs(std::span<const HostValue> inputs) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      const auto* tensor = std::get_if<Tensor>(&inputs[i]);
      if (tensor == nullptr || tensor->residence() == Residence::kHost) {
        cells_[i].borrowed = &inputs[i];
      } else if (tensor->residence() != traits_.residence) {
        Fail("input '", signature_.inputs[i].name,
             "' is on a GPU that the model is not compiled for");
      } else {
        cells_[i].on_device = *tensor;
        shares_memory_ = true;
      }
    }
    if (!shares_memory_) return;
    stream_->AwaitOtherLibraries();
    for (Cell& cell : std::span(cells_).first(inputs.size())) {
      if (cell.on_device && ToAddress(cell.on_device->data()) % traits_.alignment != 0) {
        cell.on_device = stream_->Duplicate(*cell.on_device);
      }
    }
  }

  std::vector<HostValue> RunInstructions(std::span<const HostValue> inputs,
                                         bool results_on_device) {
    const absl::Cleanup reset = [this] {
      for (Cell& cell : cells_) cell = {};
      in_transit_.clear();
      stream_->Reset();
    };
    try {
      shares_memory_ |= results_on_device;
      TakeInputs(inputs);
      TakeCarries(inputs);
      for (next_ = 0; next_ < function_.instructions_size();) {
        Dispatch(function_.instructions(next_++));
      }
      std::vector<HostValue> results = TakeValues(function_.results(), [&](int i) {
        return results_on_device || (carry_of_output_[i] != nullptr && !traits_.is_host());
      });
      // Even if no result came from the device, a failure there belongs to this call.
      stream_->Synchronize();
      return results;
    } catch (const CheckFailure& failure) {
      Fail(FillMessage(loaded_.program->check_sites(failure.site).messages(failure.position),
                       std::span(&failure.culprit, 1)));
    }
  }

  void Dispatch(const proto::Instruction& instruction) {
    switch (instruction.operation_case()) {
      case proto::Instruction::kCompute:
        return Execute(instruction.compute());
      case proto::Instruction::kRequire:
        return Execute(instruction.require());
      case proto::Instruction::kReserve:
        return Execute(instruction.reserve());
      case proto::Instruction::kLaunch:
        return Execute(instruction.launch());
      case proto::Instruction::kAllocate:
        return Execute(instruction.allocate());
      case proto::Instruction::kLocate:
        return Execute(instruction.locate());
      case proto::Instruction::kMeasure:
        return Execute(instruction.measure());
      case proto::Instruction::kRead:
        return Execute(instruction.read());
      case proto::Instruction::kPack:
        return Execute(instruction.pack());
      case proto::Instruction::kLoadConstant:
        return Execute(instruction.load_constant());
      case proto::Instruction::kMove:
        return Execute(instruction.move());
      case proto::Instruction::kRelease:
        return Execute(instruction.release());
      case proto::Instruction::kJump:
        return Execute(instruction.jump());
      case proto::Instruction::kCallBuiltin:
        return Execute(instruction.call_builtin());
      case proto::Instruction::OPERATION_NOT_SET:
        Unsupported("the executable has an instruction that this runtime does not know");
    }
  }

  void Execute(const proto::Compute& compute) {
    int64_t error[2] = {};
    loaded_.size_functions[compute.function()](Gather(compute.argument_registers()).data(), 0, 1,
                                               nullptr, error);
    if (error[0] != 0) throw CheckFailure(compute.check_site(), error);
  }

  void Execute(const proto::Require& require) {
    if (registers_[require.condition_register()] != 0) return;
    // An earlier kernel's failure may be the cause of this one.
    stream_->Synchronize();
    const std::string message =
        FillMessage(require.message(), Gather(require.argument_registers()));
    if (require.is_assumption()) FailAs(Error::Kind::kBrokenAssumption, message, kAssumptionAdvice);
    Fail(message);
  }

  void Execute(const proto::Reserve& reserve) {
    int64_t total = 0;
    for (int i = 0; i < reserve.size_registers_size(); ++i) {
      registers_[reserve.address_registers(i)] = total;
      // The gap keeps equal slots off the same cache sets, and lets the simulator see an overrun.
      const int64_t size = PaddedSize(registers_[reserve.size_registers(i)], traits_.alignment);
      total = PaddedSize(total + size + traits_.alignment, 1);
    }
    const int64_t base = stream_->Reserve(reserve.arena(), total);
    for (int r : reserve.address_registers()) registers_[r] += base;
  }

  void Execute(const proto::Launch& launch) {
    KernelLaunch request = {.kernel = launch.kernel(),
                            .tasks = registers_[launch.tasks_register()],
                            .scratch_bytes = registers_[launch.scratch_register()],
                            .shared_bytes = registers_[launch.shared_register()],
                            .operations = registers_[launch.operations_register()],
                            .check_site = launch.check_site()};
    if (request.tasks <= 0) return;
    stop_->Check();
    if (request.operations > kManyOperations) {
      CheckLaterAllocations();
      request.stop = stop_;
    }
    request.arguments = Gather(launch.argument_registers());
    if (profile_ == nullptr && !traits_.checks_bounds) return stream_->Launch(request);

    const std::vector<int64_t> sizes = Values(launch.buffer_size_registers());
    request.buffer_sizes = sizes;
    if (profile_ == nullptr) return stream_->Launch(request);

    LaunchRecord record = {.kernel = loaded_.program->kernels(launch.kernel()).name(),
                           .locations = {launch.locations().begin(), launch.locations().end()},
                           .operations = request.operations};
    for (int64_t size : sizes) record.bytes += size;
    record.start_ns = SynchronizedTime();
    stream_->Launch(request);
    record.duration_ns = SynchronizedTime() - record.start_ns;
    profile_->push_back(std::move(record));
  }

  // A result that cannot fit in memory is refused now, not after the kernels that lead to it.
  void CheckLaterAllocations() const {
    for (const proto::Instruction& later : function_.instructions() | std::views::drop(next_)) {
      // From one of these on, sizes are not yet known or not yet checked.
      if (later.has_compute() || later.has_require() || later.has_measure() || later.has_read() ||
          later.has_jump()) {
        return;
      }
      if (!later.has_allocate()) continue;
      CheckedByteSize(static_cast<DType>(later.allocate().dtype()),
                      Values(later.allocate().shape_registers()));
    }
  }

  void Execute(const proto::Allocate& allocate) {
    const auto dtype = static_cast<DType>(allocate.dtype());
    const bool reuses =
        allocate.reuses_register() != 0 && registers_[allocate.reuses_register()] != 0;
    Tensor tensor =
        reuses ? Tensor(dtype, Values(allocate.shape_registers()),
                        cells_[allocate.reused_cell()].tensor()->storage(), traits_.residence)
               : stream_->Allocate(dtype, Values(allocate.shape_registers()));
    cells_[allocate.cell()] =
        traits_.is_host() ? Cell{.owned = std::move(tensor)} : Cell{.on_device = std::move(tensor)};
  }

  void Execute(const proto::Locate& locate) {
    Cell& cell = cells_[locate.cell()];
    if (!traits_.is_host() && !cell.on_device) cell.on_device = stream_->Upload(*cell.tensor());
    registers_[locate.address_register()] = ToAddress(cell.tensor()->data());
  }

  void Execute(const proto::Measure& measure) {
    const Tensor* tensor = cells_[measure.cell()].tensor();
    if (tensor == nullptr || tensor->dtype() != static_cast<DType>(measure.dtype()) ||
        tensor->rank() != measure.shape_registers_size()) {
      Fail(measure.location(), ": expected a tensor of ", static_cast<DType>(measure.dtype()),
           " with rank ", measure.shape_registers_size(), ", but got ",
           tensor == nullptr ? "no tensor" : tensor->TypeString());
    }
    for (int axis = 0; axis < tensor->rank(); ++axis) {
      int64_t& size = registers_[measure.shape_registers(axis)];
      if (measure.sets(axis)) size = tensor->shape()[axis];
      if (size == tensor->shape()[axis]) continue;
      if (!measure.is_input()) {
        Fail(measure.location(), ": dimension ", axis, " of ", tensor->TypeString(), " must be ",
             size);
      }
      const Port& port = signature_.inputs[measure.cell()];
      FailAs(Error::Kind::kBrokenAssumption, "input '", port.name, "' of type ", port.TypeString(),
             " is ", tensor->TypeString(), ", but ", (*port.shape)[axis].name, " is ", size,
             " elsewhere", kAssumptionAdvice);
    }
  }

  void Execute(const proto::Read& read) {
    Cell& cell = cells_[read.cell()];
    if (StartDownload(cell)) stream_->Synchronize();
    const Tensor& tensor = std::get<Tensor>(cell.on_host());
    for (int i = 0; i < read.registers_size(); ++i) {
      registers_[read.registers(i)] =
          std::clamp(tensor.Get(i).as_int(), -read.limit(), read.limit());
    }
  }

  void Execute(const proto::Pack& pack) {
    const auto dtype = static_cast<DType>(pack.dtype());
    Tensor tensor = Tensor::Uninitialized(dtype, {pack.shape().begin(), pack.shape().end()});
    for (int i = 0; i < pack.registers_size(); ++i) {
      const int64_t bits = registers_[pack.registers(i)];
      tensor.Set(i, IsFloat(dtype) ? Scalar::FromDouble(dtype, std::bit_cast<double>(bits))
                                   : Scalar::FromInt(dtype, bits));
    }
    cells_[pack.cell()] = {.owned = std::move(tensor)};
  }

  void Execute(const proto::LoadConstant& load) {
    cells_[load.cell()] = {.borrowed = &loaded_.constants[load.constant()]};
  }

  void Execute(const proto::Move& move) {
    for (const proto::Operand& source : move.sources()) in_transit_.push_back(Take(source));
    for (int i = 0; i < move.cells_size(); ++i) cells_[move.cells(i)] = std::move(in_transit_[i]);
    in_transit_.clear();
  }

  void Execute(const proto::Release& release) {
    for (int cell : release.cells()) cells_[cell] = {};
  }

  void Execute(const proto::Jump& jump) {
    stop_->Check();
    if (registers_[jump.unless_register()] == 0) next_ = jump.target();
  }

  void Execute(const proto::CallBuiltin& call) {
    std::vector<HostValue> arguments = TakeValues(call.arguments(), [](int) { return false; });
    std::vector<HostValue> results = WithContext(call.location(), [&] {
      return FindBuiltin(call.name())(arguments, loaded_.builtin_state);
    });
    if (std::ssize(results) < call.result_cells_size()) {
      InternalError("the builtin ", call.name(), " gave too few results");
    }
    for (int i = 0; i < call.result_cells_size(); ++i) {
      cells_[call.result_cells(i)] = {.owned = std::move(results[i])};
    }
  }

  // The contents of `list`, until the next call.
  std::span<int64_t> Gather(const Registers& list) {
    if (list.size() > std::ssize(gathered_)) gathered_.resize(list.size());
    std::ranges::transform(list, gathered_.begin(), [this](int r) { return registers_[r]; });
    return std::span(gathered_).first(list.size());
  }

  std::vector<int64_t> Values(const Registers& list) const {
    std::vector<int64_t> values(list.size());
    std::ranges::transform(list, values.begin(), [this](int r) { return registers_[r]; });
    return values;
  }

  Cell Take(const proto::Operand& operand) {
    if (operand.cell() < 0) return {};
    Cell& cell = cells_[operand.cell()];
    return operand.is_last_use() ? std::exchange(cell, {}) : cell;
  }

  // Returns whether the host must wait for it.
  bool StartDownload(Cell& cell) {
    if (!cell.needs_download()) return false;
    cell.owned = stream_->Download(*cell.on_device);
    return true;
  }

  // On the host, except the tensors of numbers whose places satisfy `stays_on_device`.
  std::vector<HostValue> TakeValues(
      const google::protobuf::RepeatedPtrField<proto::Operand>& operands,
      const auto& stays_on_device) {
    std::vector<HostValue> values;
    values.reserve(operands.size());
    bool must_wait = false;
    for (const proto::Operand& operand : operands) {
      const bool on_device = stays_on_device(static_cast<int>(values.size()));
      if (operand.cell() >= 0 && !on_device) must_wait |= StartDownload(cells_[operand.cell()]);
      Cell cell = Take(operand);
      if (on_device && cell.tensor() != nullptr && cell.tensor()->dtype() != DType::kString) {
        cell.owned = cell.on_device ? *std::move(cell.on_device) : stream_->Upload(*cell.tensor());
      } else if (cell.borrowed != nullptr) {
        cell.owned = *cell.borrowed;
      }
      values.push_back(std::move(cell.owned));
    }
    if (must_wait) stream_->Synchronize();
    return values;
  }

  int64_t SynchronizedTime() {
    stream_->Synchronize();
    return std::chrono::nanoseconds(Clock::now() - start_).count();
  }

  const LoadedProgram& loaded_;
  const proto::Function& function_;
  const Signature& signature_;
  const Device::Traits traits_;
  const std::unique_ptr<Stream> stream_;
  // Whether callers have passed or received device memory, on which their work may be pending.
  bool shares_memory_ = false;
  std::vector<int64_t> registers_;
  std::vector<int64_t> gathered_;
  std::vector<Cell> cells_;
  std::vector<Cell> in_transit_;
  std::span<Carry> carries_;
  std::vector<Carry*> carry_of_output_;
  int next_ = 0;
  std::vector<LaunchRecord>* profile_ = nullptr;
  const StopConditions* stop_ = nullptr;
  Clock::time_point start_;
};

}  // namespace

std::unique_ptr<Frame> Frame::Create(const LoadedProgram& loaded, int function) {
  return std::make_unique<BytecodeFrame>(loaded, function);
}

}  // namespace weft::vm
