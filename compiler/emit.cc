#include "compiler/emit.h"

#include <algorithm>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_join.h"
#include "base/error.h"
#include "compiler/assembler.h"
#include "compiler/growth.h"
#include "compiler/kernel_schedules.h"
#include "compiler/memory_plan.h"
#include "compiler/program_builder.h"
#include "compiler/signature_of.h"
#include "vm/program.pb.h"

namespace weft {
namespace {

namespace proto = vm::proto;
using Operands = google::protobuf::RepeatedPtrField<proto::Operand>;

std::string PlaceOf(const Node& node) { return absl::StrJoin(node.locations, ", "); }

// The primitive of the stage that probably takes the time.
std::string_view KindOf(const Kernel& kernel) {
  Primitive kind = Primitive::kMap;
  for (const Stage& stage : kernel.stages) {
    if (kind != Primitive::kContract) kind = std::max(kind, stage.primitive);
  }
  return Name(kind);
}

Expr ByteSize(const Value& value) { return value.size() * ByteWidth(value.dtype()); }

// How a region reaches a value. Whatever is unset is filled in on demand.
struct Place {
  Value literal;
  int cell = -1;
  int address_register = -1;
  // What the region gives up after the last use.
  bool owns_cell = false;
  std::optional<Assembler::Slot> slot;
  // Whether its sizes are known only from its cell.
  bool needs_measuring = false;
};

class RegionEmitter {
 public:
  RegionEmitter(const Region& region, const Schedules& schedules, Assembler& assembler)
      : region_(region),
        schedules_(schedules),
        assembler_(assembler),
        lifetimes_(FindLifetimes(region)) {}

  // Before EmitBody, for each of a function's own.
  void AddGrowth(const Growth& growth, proto::Growth& stored) {
    stored.set_input(growth.input);
    stored.set_output(growth.output);
    stored.set_axis(growth.axis);
    stored.set_spare_register(assembler_.Bind(growth.spare));
    places_[growth.source] = {.cell = growth.input};
    growths_[region_.results[growth.output]] = {&growth, &stored};
  }

  // Gives the region its parameters, and appends its nodes.
  void EmitBody(const std::vector<Place>& parameters, const std::string& location,
                bool is_function) {
    Receive(region_.parameters, parameters, location, is_function);
    for (position_ = 0; position_ < std::ssize(region_.nodes); ++position_) {
      const Node& node = region_.nodes[position_];
      EmitNode(node);
      ReleaseDead(node.inputs);
      ReleaseDead(node.outputs);
    }
  }

  void AddOperands(std::span<const Value> values, Operands& operands) {
    absl::flat_hash_map<Value, proto::Operand*> last_mentions;
    for (const Value& value : values) {
      proto::Operand& operand = *operands.Add();
      operand.set_cell(value.defined() ? CellOf(value) : -1);
      if (value.defined()) last_mentions[value] = &operand;
    }
    const absl::flat_hash_set<Value> shared = SharedInputs();
    for (const auto& [value, operand] : last_mentions) {
      Place& place = places_.at(value);
      operand->set_is_last_use(place.owns_cell && DiesHere(value) && !shared.contains(value));
      if (operand->is_last_use()) place.owns_cell = false;
    }
  }

 private:
  void EmitNode(const Node& node) {
    switch (node.kind) {
      case Node::Kind::kOperator:
        InternalError("the operator ", node.name, " was not legalized");
      case Node::Kind::kKernel:
        return EmitKernel(node);
      case Node::Kind::kRequire:
      case Node::Kind::kAssume:
        return assembler_.Require(node.exprs[0], Located(node.locations, node.name),
                                  {node.exprs.begin() + 1, node.exprs.end()},
                                  node.kind == Node::Kind::kAssume);
      case Node::Kind::kBind:
        return EmitBind(node);
      case Node::Kind::kIf:
        return EmitIf(node);
      case Node::Kind::kLoop:
        return EmitLoop(node);
      case Node::Kind::kBuiltin:
        return EmitBuiltin(node);
    }
  }

  void EmitKernel(const Node& node) {
    const std::vector<ScheduledLaunch>& launches = schedules_.launches.at(&node);
    for (const Value& output : node.outputs) Allocate(output, lifetimes_.at(output).storage);
    for (const auto& [launch, code] : launches) {
      for (const Value& buffer : launch.workspace) Allocate(buffer, Storage::kSegmentArena);
      EmitLaunch(node, launch, schedules_.code[code]);
    }
    for (const auto& [launch, code] : launches) {
      for (const Value& buffer : launch.workspace) assembler_.Release(*places_.at(buffer).slot);
    }
  }

  void EmitLaunch(const Node& node, const Launch& source, const LoopFunction& code) {
    if (Proves(source.tasks <= 0)) return;
    ProgramBuilder& builder = assembler_.builder();
    proto::Launch launch;
    launch.set_kernel(builder.AddKernel(code, KindOf(node.kernel)));
    for (const Value& buffer : source.function.buffers) {
      launch.add_argument_registers(AddressOf(buffer));
      launch.add_buffer_size_registers(assembler_.RegisterOf(ByteSize(buffer)));
    }
    for (const Expr& scalar : source.function.scalars) {
      launch.add_argument_registers(assembler_.RegisterOf(scalar));
    }
    launch.set_tasks_register(assembler_.RegisterOf(source.tasks));
    launch.set_scratch_register(assembler_.RegisterOf(source.scratch_bytes));
    launch.set_shared_register(assembler_.RegisterOf(source.shared_bytes));
    launch.set_operations_register(assembler_.RegisterOf(source.operations));
    launch.set_check_site(builder.AddCheckSite(source.function, node.locations));
    launch.mutable_locations()->Assign(node.locations.begin(), node.locations.end());
    *assembler_.Append().mutable_launch() = std::move(launch);
  }

  void EmitBind(const Node& node) {
    const Value& source = node.inputs[0];
    if (!EndsSegment(node)) {
      std::vector<Expr> values;
      for (size_t i = 0; i < node.exprs.size(); ++i) {
        const Expr element = Cast(DType::kIndex, source(Unflatten(source.shape(), i)));
        values.push_back(Clamp(element, -kMaxSymbolMagnitude, kMaxSymbolMagnitude));
      }
      return assembler_.Define(node.exprs, values);
    }
    std::vector<int> registers;
    for (const Expr& symbol : node.exprs) registers.push_back(assembler_.Bind(symbol));
    Read(CellOf(source), registers);
    assembler_.EndSegment();
  }

  void EmitIf(const Node& node) {
    const std::vector<Place> inputs = PassInputs(node);
    const std::vector<Place> outputs = NewCells(node.outputs.size());
    proto::Jump& to_else = JumpUnless(assembler_.RegisterOf(node.exprs[0]));
    EmitRegion(node, node.regions[0], inputs, outputs);
    proto::Jump& to_end = JumpUnless(assembler_.RegisterOf(false));
    to_else.set_target(assembler_.EndSegment());
    EmitRegion(node, node.regions[1], inputs, outputs);
    to_end.set_target(assembler_.EndSegment());
    Receive(node.outputs, outputs, PlaceOf(node));
  }

  void EmitLoop(const Node& node) {
    std::vector<Place> inputs = PassInputs(node);
    const std::vector<Place> carried(inputs.begin(), inputs.begin() + std::ssize(node.outputs));
    // Every iteration needs the captures.
    for (Place& capture : std::span(inputs).subspan(carried.size())) capture.owns_cell = false;
    const int top = assembler_.EndSegment();
    const int condition = assembler_.NewRegister();
    Read(carried[0].cell, {condition});
    proto::Jump& to_end = JumpUnless(condition);
    EmitRegion(node, node.regions[0], inputs, carried);
    JumpUnless(assembler_.RegisterOf(false)).set_target(top);
    to_end.set_target(assembler_.EndSegment());
    Receive(node.outputs, carried, PlaceOf(node));
  }

  void EmitBuiltin(const Node& node) {
    proto::CallBuiltin call;
    call.set_name(node.name);
    call.set_location(PlaceOf(node));
    AddOperands(node.inputs, *call.mutable_arguments());
    const std::vector<Place> outputs = NewCells(node.outputs.size());
    for (const Place& output : outputs) call.add_result_cells(output.cell);
    *assembler_.Append().mutable_call_builtin() = std::move(call);
    Receive(node.outputs, outputs, PlaceOf(node));
  }

  void EmitRegion(const Node& node, const Region& region, const std::vector<Place>& parameters,
                  const std::vector<Place>& results) {
    assembler_.EndSegment();
    assembler_.InScope([&] {
      RegionEmitter inner(region, schedules_, assembler_);
      inner.EmitBody(parameters, PlaceOf(node), /*is_function=*/false);
      inner.Move(region.results, results);
      assembler_.EndSegment();
    });
  }

  // Where the regions of `node` find its inputs.
  std::vector<Place> PassInputs(const Node& node) {
    std::vector<Place> inputs;
    std::vector<Value> moved;
    std::vector<Place> destinations;
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      const Value& input = node.inputs[i];
      if (IsSharedWithRegions(node, i)) {
        const Place& outer = PlaceFor(input);
        inputs.push_back({outer.literal, outer.cell, outer.address_register});
      } else {
        moved.push_back(input);
        destinations.push_back(inputs.emplace_back(NewCells(1)[0]));
      }
    }
    Move(moved, destinations);
    return inputs;
  }

  // What the regions of the current node use in place.
  absl::flat_hash_set<Value> SharedInputs() const {
    if (position_ == std::ssize(region_.nodes)) return {};
    const Node& node = region_.nodes[position_];
    absl::flat_hash_set<Value> shared;
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      if (IsSharedWithRegions(node, i)) shared.insert(node.inputs[i]);
    }
    return shared;
  }

  // Defines `values`, which arrive in `places`, and starts a segment that knows their sizes.
  void Receive(const std::vector<Value>& values, const std::vector<Place>& places,
               const std::string& location, bool are_inputs = false) {
    Substitution measured;
    for (size_t i = 0; i < values.size(); ++i) {
      if (!values[i].defined()) continue;
      places_[values[i]] = places[i];
      if (places[i].needs_measuring && values[i].type().is_tensor()) {
        Measure(values[i], location, are_inputs, measured);
      }
    }
    assembler_.EndSegment();
    for (const auto& [actual, expected] : measured) {
      assembler_.Require(Eq(actual, expected),
                         absl::StrCat(location, ": a dimension is {}, but ", expected, " is {}"),
                         {actual, expected}, are_inputs);
    }
  }

  // Binds the new symbols in the shape of `value`, and checks its other dimensions. One that is
  // not a symbol or a constant may use those symbols, so it is left in `measured` for later.
  void Measure(const Value& value, const std::string& location, bool is_input,
               Substitution& measured) {
    proto::Measure& measure = *assembler_.Append().mutable_measure();
    measure.set_cell(places_.at(value).cell);
    measure.set_dtype(static_cast<int>(value.dtype()));
    measure.set_is_input(is_input);
    measure.set_location(location);
    for (Expr size : value.shape()) {
      if (!size.is(ExprKind::kSymbol) && !size.is(ExprKind::kConstant)) {
        const std::string name = absl::StrCat("$measured", measure.cell(), ".", measured.size());
        size = measured.emplace_back(SizeSymbol(name), size).first;
      }
      const bool sets = size.is(ExprKind::kSymbol) && !assembler_.IsBound(size);
      measure.add_sets(sets);
      measure.add_shape_registers(sets ? assembler_.Bind(size) : assembler_.RegisterOf(size));
    }
  }

  void Allocate(const Value& value, Storage storage) {
    if (storage != Storage::kCell) {
      const Assembler::Slot slot = assembler_.Acquire(ByteSize(value), storage);
      places_[value] = {.address_register = slot.address_register, .slot = slot};
      return;
    }
    places_[value] = {.cell = assembler_.NewCell(), .owns_cell = true};
    proto::Allocate& allocate = *assembler_.Append().mutable_allocate();
    allocate.set_cell(places_[value].cell);
    allocate.set_dtype(static_cast<int>(value.dtype()));
    for (const Expr& size : value.shape()) {
      allocate.add_shape_registers(assembler_.RegisterOf(size));
    }
    if (const auto entry = growths_.find(value); entry != growths_.end()) {
      const auto [growth, stored] = entry->second;
      allocate.set_reuses_register(assembler_.RegisterOf(growth->in_place));
      allocate.set_reused_cell(growth->input);
      stored->set_new_spare_register(assembler_.RegisterOf(growth->new_spare));
    }
  }

  bool DiesHere(const Value& value) const {
    const auto lifetime = lifetimes_.find(value);
    return lifetime != lifetimes_.end() && lifetime->second.last_use == position_;
  }

  void ReleaseDead(const std::vector<Value>& values) {
    proto::Release release;
    for (const Value& value : values) {
      if (!value.defined() || !DiesHere(value)) continue;
      Place& place = places_.at(value);
      if (place.slot) assembler_.Release(*place.slot);
      if (place.owns_cell) release.add_cells(place.cell);
      place = {};
    }
    if (release.cells_size() > 0) *assembler_.Append().mutable_release() = std::move(release);
  }

  Place& PlaceFor(const Value& value) {
    if (value.is_literal())
      return places_.try_emplace(value, Place{.literal = value}).first->second;
    const auto place = places_.find(value);
    if (place == places_.end()) InternalError("nothing defines a ", value.type().ToString());
    return place->second;
  }

  int CellOf(const Value& value) {
    Place& place = PlaceFor(value);
    if (place.cell >= 0) return place.cell;
    place.cell = assembler_.NewCell();
    if (place.literal.constant() != nullptr) {
      proto::LoadConstant& load = *assembler_.Append().mutable_load_constant();
      load.set_cell(place.cell);
      load.set_constant(assembler_.builder().AddHostConstant(place.literal));
      return place.cell;
    }
    proto::Pack& pack = *assembler_.Append().mutable_pack();
    pack.set_cell(place.cell);
    pack.set_dtype(static_cast<int>(value.dtype()));
    for (const Expr& size : value.shape()) pack.add_shape(*size.AsInt());
    for (const Expr& x : *place.literal.symbolic()) pack.add_registers(assembler_.RegisterOf(x));
    return place.cell;
  }

  int AddressOf(const Value& value) {
    Place& place = PlaceFor(value);
    if (place.address_register >= 0) return place.address_register;
    if (place.literal.defined() && place.literal.constant() != nullptr) {
      return assembler_.WeightRegister(place.literal);
    }
    const int cell = CellOf(value);
    proto::Locate& locate = *assembler_.Append().mutable_locate();
    locate.set_cell(cell);
    locate.set_address_register(assembler_.NewRegister());
    return places_.at(value).address_register = locate.address_register();
  }

  std::vector<Place> NewCells(size_t count) {
    std::vector<Place> places(count, {.owns_cell = true, .needs_measuring = true});
    for (Place& place : places) place.cell = assembler_.NewCell();
    return places;
  }

  void Move(const std::vector<Value>& values, const std::vector<Place>& destinations) {
    if (values.empty()) return;
    proto::Move move;
    AddOperands(values, *move.mutable_sources());
    for (const Place& destination : destinations) move.add_cells(destination.cell);
    *assembler_.Append().mutable_move() = std::move(move);
  }

  void Read(int cell, const std::vector<int>& registers) {
    proto::Read& read = *assembler_.Append().mutable_read();
    read.set_cell(cell);
    read.mutable_registers()->Assign(registers.begin(), registers.end());
    read.set_limit(kMaxSymbolMagnitude);
  }

  proto::Jump& JumpUnless(int condition_register) {
    proto::Jump& jump = *assembler_.Append().mutable_jump();
    jump.set_unless_register(condition_register);
    return jump;
  }

  const Region& region_;
  const Schedules& schedules_;
  Assembler& assembler_;
  const absl::flat_hash_map<Value, Lifetime> lifetimes_;
  absl::flat_hash_map<Value, Place> places_;
  absl::flat_hash_map<Value, std::pair<const Growth*, proto::Growth*>> growths_;  // By result.
  int position_ = 0;  // Of the current node.
};

void StorePort(const vm::Port& port, proto::Port& stored) {
  stored.set_name(port.name);
  stored.set_dtype(static_cast<int>(port.dtype));
  stored.set_is_sequence(port.is_sequence);
  stored.set_is_optional(port.is_optional);
  stored.set_has_rank(port.shape.has_value());
  if (!port.shape) return;
  for (const vm::Port::Dimension& dimension : *port.shape) {
    proto::Port::Dimension& size = *stored.add_shape();
    size.set_size(dimension.size);
    size.set_name(dimension.name);
  }
}

void EmitFunction(const Function& source, const vm::Signature& signature,
                  const std::vector<Growth>& growths, const Schedules& schedules,
                  ProgramBuilder& builder) {
  proto::Function& function = *builder.program().add_functions();
  function.set_name(signature.name);
  for (const vm::Port& port : signature.inputs) StorePort(port, *function.add_inputs());
  for (const vm::Port& port : signature.outputs) StorePort(port, *function.add_outputs());
  for (const std::string& name : signature.default_names) function.add_default_names(name);

  Assembler assembler(builder, function);
  std::vector<Place> inputs(signature.inputs.size(), {.needs_measuring = true});
  for (Place& input : inputs) input.cell = assembler.NewCell();
  RegionEmitter emitter(source.body, schedules, assembler);
  for (const Growth& growth : growths) emitter.AddGrowth(growth, *function.add_growths());
  emitter.EmitBody(inputs, "the inputs", /*is_function=*/true);
  emitter.AddOperands(source.body.results, *function.mutable_results());
  assembler.EndSegment();
}

}  // namespace

vm::Parts EmitExecutable(const Module& module, const Target& device, const Target& host,
                         const std::string& target_name, const DumpSink& dump) {
  Module roomy = module;
  std::vector<std::vector<Growth>> growths;
  std::ranges::transform(roomy.functions, std::back_inserter(growths), MakeRoomForGrowth);
  const Schedules schedules = ScheduleKernels(roomy, device);
  ProgramBuilder builder(target_name);
  for (const auto& [key, value] : module.metadata) {
    proto::Property& property = *builder.program().add_metadata();
    property.set_key(key);
    property.set_value(value);
  }
  for (size_t i = 0; i < growths.size(); ++i) {
    EmitFunction(roomy.functions[i], SignatureOf(module.functions[i]), growths[i], schedules,
                 builder);
  }
  return builder.Finish(device, host, dump);
}

}  // namespace weft
