#ifndef WEFT_VM_VARIANTS_H_
#define WEFT_VM_VARIANTS_H_

#include <cstddef>
#include <span>
#include <string>

#include "google/protobuf/arena.h"
#include "vm/executable.h"
#include "vm/format.h"
#include "vm/program.pb.h"

// What each variant in a file takes and needs, which is known before any of its code is loaded.

namespace weft::vm {

const proto::Program& ParseProgram(const std::string& bytes, google::protobuf::Arena& arena);
Signature ToSignature(const proto::Function& function);

bool SuitsThisCpu(const proto::Program& program);
// Gives `program`, or fails with a feature that this processor lacks.
const proto::Program& RequireCpuFeatures(const proto::Program& program);

// The first of those that use the most of this processor's features. If none suits it, the least
// demanding one, whose refusal says best what is missing.
size_t BestVariant(std::span<const Image> variants);

}  // namespace weft::vm

#endif  // WEFT_VM_VARIANTS_H_
