#ifndef WEFT_COMPILER_CACHE_KEY_H_
#define WEFT_COMPILER_CACHE_KEY_H_

#include <string>
#include <string_view>

#include "compiler/cache.h"
#include "compiler/compiler.h"
#include "importer/importer.h"

namespace weft {

// 32 hexadecimal digits.
std::string DigestOf(std::string_view bytes);

// Covers the contents of the model and of its external data. Notes in `cache` save reading large
// files that have not changed. Fails for a pipe, which can be read only once.
std::string DigestOfModelFile(const std::string& path, const Cache& cache);

// False if the options hold code, which has no digest or expects to be called.
bool IsCacheable(const ImportOptions& model, const CompileOptions& compile);

// Covers all that decides an executable: model, options, processor and this build of the compiler.
std::string CacheKey(std::string_view model_digest, const ImportOptions& model,
                     const CompileOptions& compile);

}  // namespace weft

#endif  // WEFT_COMPILER_CACHE_KEY_H_
