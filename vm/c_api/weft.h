// Weft's C API: loads a .weftx file and runs it on the caller's buffers.
//
// Later releases only add functions, statuses, and fields at the ends of weft_options and
// weft_port. A model is immutable, and several threads may run it at once.

#ifndef WEFT_VM_C_API_WEFT_H_
#define WEFT_VM_C_API_WEFT_H_

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// NOLINTBEGIN(modernize-use-using): this is C.

#define WEFT_MAX_RANK 32

typedef enum weft_status {
  WEFT_OK = 0,
  WEFT_INVALID_ARGUMENT = 1,   // A bad file, input or argument.
  WEFT_UNSUPPORTED = 2,        // Valid, but not on this machine or through this API.
  WEFT_BROKEN_ASSUMPTION = 3,  // The call needs a model compiled with --no-shape-assumptions.
  WEFT_OUT_OF_MEMORY = 4,
  WEFT_BUFFER_TOO_SMALL = 5,
  WEFT_INTERNAL_ERROR = 6
} weft_status;

// Element types, numbered as in ONNX's TensorProto, whose narrower types are valid too. A bool, and
// a type narrower than a byte, takes one byte.
enum {
  WEFT_F32 = 1,
  WEFT_U8 = 2,
  WEFT_I8 = 3,
  WEFT_U16 = 4,
  WEFT_I16 = 5,
  WEFT_I32 = 6,
  WEFT_I64 = 7,
  WEFT_BOOL = 9,
  WEFT_F16 = 10,
  WEFT_F64 = 11,
  WEFT_U32 = 12,
  WEFT_U64 = 13,
  WEFT_BF16 = 16
};

typedef struct weft_model weft_model;

typedef struct weft_options {
  size_t struct_size;    // sizeof(weft_options). Zero is the default of every other field.
  const char* function;  // By default, the only one.
  const uint64_t* seed;  // For random operators. By default, each node's own, or entropy.
  int32_t threads;       // By default, the cores that affinity and the cgroup quota allow.
} weft_options;

// An input or an output, as the model declares it.
typedef struct weft_port {
  const char* name;
  int32_t type;
  int32_t rank;          // -1 if known only at run time.
  const int64_t* shape;  // With -1 for a size that is known only at run time.
} weft_port;

// A dense row-major array in the caller's memory.
typedef struct weft_tensor {
  void* data;   // Aligned for its elements.
  size_t size;  // Of `data`, in bytes. It may be more than the elements take.
  int32_t type;
  int32_t rank;
  int64_t shape[WEFT_MAX_RANK];
} weft_tensor;

// Gives `size` bytes for the output `index`, or NULL on failure. `size` is never zero.
typedef void* (*weft_allocator)(void* context, size_t index, size_t size);

// The release, such as "0.1.0".
const char* weft_version(void);

// The message of this thread's last failure. It lasts until the next one.
const char* weft_last_error(void);

// These set `*model`, to NULL on failure. `options` may be NULL, and `bytes` is not kept. The file
// holds native code, so load only those that you trust.
weft_status weft_load_file(const char* path, const weft_options* options, weft_model** model);
weft_status weft_load_bytes(const void* bytes, size_t size, const weft_options* options,
                            weft_model** model);
void weft_free(weft_model* model);  // Accepts NULL.

// A port lasts as long as its model. An index past the end gives NULL.
size_t weft_input_count(const weft_model* model);
size_t weft_output_count(const weft_model* model);
const weft_port* weft_input(const weft_model* model, size_t index);
const weft_port* weft_output(const weft_model* model, size_t index);

// The bytes that the elements of `tensor` take, or 0 if its type or shape is invalid.
size_t weft_byte_size(const weft_tensor* tensor);

// Reads `inputs` in place. For each output the caller sets `data` and `size`, and gets the type,
// the shape and the elements. After WEFT_BUFFER_TOO_SMALL, all have their types and shapes, and no
// buffer has been written.
weft_status weft_run(const weft_model* model, const weft_tensor* inputs, size_t input_count,
                     weft_tensor* outputs, size_t output_count);

// As weft_run, but an output whose buffer is too small gets a new `data` and `size` from
// `allocate`. The caller owns the old buffer and the new, even after a failure.
weft_status weft_run_with_allocator(const weft_model* model, const weft_tensor* inputs,
                                    size_t input_count, weft_tensor* outputs, size_t output_count,
                                    weft_allocator allocate, void* context);

// A series of calls on one model, in which some outputs of each are inputs of the next. Those stay
// inside, and a cache that grows is appended to in place. It serves one call at a time.
typedef struct weft_state weft_state;

// Each name may have one `*`, which stands for the same text in both.
typedef struct weft_binding {
  const char* output;
  const char* input;
} weft_binding;

// Sets `*state`, to NULL on failure. `model` must outlive it.
weft_status weft_state_create(const weft_model* model, const weft_binding* bindings, size_t count,
                              weft_state** state);
void weft_state_free(weft_state* state);  // Accepts NULL.

// As weft_run_with_allocator; `allocate` may be NULL. The arrays still have a place for each port.
// A bound input whose `type` is 0 comes from the state, and a bound output is left alone. After any
// failure, the state is as it was.
weft_status weft_state_run(weft_state* state, const weft_tensor* inputs, size_t input_count,
                           weft_tensor* outputs, size_t output_count, weft_allocator allocate,
                           void* context);

// Copies what the last call gave for the bound output `index`, by the rules of weft_run.
weft_status weft_state_read(weft_state* state, size_t index, weft_tensor* output);

// Forgets all calls.
weft_status weft_state_reset(weft_state* state);

// NOLINTEND(modernize-use-using)

#ifdef __cplusplus
}
#endif

#endif  // WEFT_VM_C_API_WEFT_H_
