/* tapegrad's C API. It compiles as C99 and as C++, and `tapegrad.get_include()` gives its folder.
 *
 * A plugin is a shared library that defines `tg_plugin_init`, and links against nothing: `tapegrad.load_plugin`
 * supplies these functions.
 *
 * Stability. Later versions only add: functions, enumerators, and members at the end of a struct. Every struct begins
 * with `struct_size`. Zero the struct, and set that to its `sizeof`, whether you or tapegrad is to fill it.
 *
 * Errors. A function that can fail takes a status, last. It does nothing if that status already holds an error, so a
 * run of calls needs one check. On failure it returns NULL or 0.
 *
 * Ownership. A pointer that is not const is yours to free, with the function for its type, which accepts NULL. The
 * exceptions are what a callback is given, and `tg_call_output_data`. A const pointer is lent for as long as the
 * object that it came from lives. Strings are UTF-8, and tapegrad copies all that it is given.
 *
 * Threads. Any thread may call any function, with or without the GIL. Tensors may be shared among threads; other
 * objects may not. Callbacks run on any thread, several at once, and usually without the GIL. */
#ifndef TAPEGRAD_H
#define TAPEGRAD_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#ifdef _WIN32
#define TG_EXPORT __declspec(dllexport)
#else
#define TG_EXPORT __attribute__((visibility("default")))
#endif

/* Of this header, and of the runtime that is loaded. */
#define TG_API_VERSION 2
TG_EXPORT int tg_api_version(void);

/* ---- Status ---- */

/* Each becomes the Python exception of that name. */
typedef enum tg_code {
  TG_OK = 0,
  TG_VALUE_ERROR = 1,
  TG_TYPE_ERROR = 2,
  TG_INDEX_ERROR = 3,
  TG_OVERFLOW_ERROR = 4,
  TG_FLOATING_POINT_ERROR = 5,
  TG_LOOKUP_ERROR = 6,
  TG_MEMORY_ERROR = 7,
  TG_BUFFER_ERROR = 8,
  TG_RUNTIME_ERROR = 9
} tg_code;

typedef struct tg_status tg_status;

TG_EXPORT tg_status* tg_status_new(void);
TG_EXPORT void tg_status_free(tg_status* status);
TG_EXPORT tg_code tg_status_code(const tg_status* status);
/* Empty for TG_OK. */
TG_EXPORT const char* tg_status_message(const tg_status* status);
/* How a callback fails. TG_OK clears an error. */
TG_EXPORT void tg_status_set(tg_status* status, tg_code code, const char* message);

/* You define this. `tapegrad.load_plugin` calls it once, to register ops and passes. */
TG_EXPORT void tg_plugin_init(tg_status* status);

/* ---- Tensors ---- */

/* A TG_BOOL is one byte, and any value but 0 is true. A complex number is its real part, then its imaginary part. */
typedef enum tg_dtype {
  TG_BOOL = 0,
  TG_INT32 = 1,
  TG_INT64 = 2,
  TG_FLOAT32 = 3,
  TG_FLOAT64 = 4,
  TG_COMPLEX64 = 5,
  TG_COMPLEX128 = 6
} tg_dtype;

/* A rank, a dimension, a size or a cost that is not known while tracing. */
#define TG_UNKNOWN (-1)
#define TG_MAX_RANK 32

/* An immutable array. In a shape function, a pass, or a gradient that is being traced, it has no elements to read. */
typedef struct tg_tensor tg_tensor;

/* Copies row-major `data`, or holds zeros if that is NULL. */
TG_EXPORT tg_tensor* tg_tensor_new(tg_dtype dtype, const int64_t* dims, int rank, const void* data, tg_status* status);
/* Like a Python float, it takes the dtype of the float tensors that it meets. */
TG_EXPORT tg_tensor* tg_tensor_scalar(double value, tg_status* status);
/* A handle of your own to a tensor that you were lent. */
TG_EXPORT tg_tensor* tg_tensor_retain(const tg_tensor* tensor, tg_status* status);
TG_EXPORT void tg_tensor_free(tg_tensor* tensor);

/* These three give TG_UNKNOWN for NULL, and for an axis that the tensor does not have. */
TG_EXPORT int tg_tensor_rank(const tg_tensor* tensor);
TG_EXPORT int64_t tg_tensor_dim(const tg_tensor* tensor, int axis);
/* The number of elements. */
TG_EXPORT int64_t tg_tensor_size(const tg_tensor* tensor);
TG_EXPORT tg_dtype tg_tensor_dtype(const tg_tensor* tensor);
/* The elements, in row-major order. */
TG_EXPORT const void* tg_tensor_data(const tg_tensor* tensor, tg_status* status);
/* Whether two handles are to one tensor, or to one value of a graph. */
TG_EXPORT int tg_tensor_is(const tg_tensor* a, const tg_tensor* b);

/* ---- Attributes ---- */

typedef enum tg_attr_type {
  TG_ATTR_BOOL = 0,
  TG_ATTR_INT = 1,
  TG_ATTR_FLOAT = 2,
  TG_ATTR_STRING = 3,
  TG_ATTR_INTS = 4,
  /* As a type in a schema, ints or None. As the type of a value, None. */
  TG_ATTR_OPTIONAL_INTS = 5,
  TG_ATTR_DTYPE = 6,
  TG_ATTR_INDEX = 7
} tg_attr_type;

typedef enum tg_index_kind {
  TG_INDEX_POSITION = 0,
  TG_INDEX_RANGE = 1,
  TG_INDEX_NEW_AXIS = 2,
  TG_INDEX_ELLIPSIS = 3
} tg_index_kind;

/* One part of a NumPy index, as `slice` takes. A position is in `start`. A range uses the bounds that it has. */
typedef struct tg_index_item {
  size_t struct_size;
  tg_index_kind kind;
  int has_start, has_stop, has_step;
  int64_t start, stop, step;
} tg_index_item;

/* Named values. Wherever a const one is taken, NULL stands for none. */
typedef struct tg_attrs tg_attrs;

TG_EXPORT tg_attrs* tg_attrs_new(tg_status* status);
TG_EXPORT void tg_attrs_free(tg_attrs* attrs);

TG_EXPORT void tg_attrs_set_bool(tg_attrs* attrs, const char* name, int value, tg_status* status);
TG_EXPORT void tg_attrs_set_int(tg_attrs* attrs, const char* name, int64_t value, tg_status* status);
TG_EXPORT void tg_attrs_set_float(tg_attrs* attrs, const char* name, double value, tg_status* status);
TG_EXPORT void tg_attrs_set_string(tg_attrs* attrs, const char* name, const char* value, tg_status* status);
TG_EXPORT void tg_attrs_set_ints(tg_attrs* attrs, const char* name, const int64_t* values, size_t count,
                                 tg_status* status);
TG_EXPORT void tg_attrs_set_none(tg_attrs* attrs, const char* name, tg_status* status);
TG_EXPORT void tg_attrs_set_dtype(tg_attrs* attrs, const char* name, tg_dtype value, tg_status* status);
TG_EXPORT void tg_attrs_set_index(tg_attrs* attrs, const char* name, const tg_index_item* items, size_t count,
                                  tg_status* status);

TG_EXPORT size_t tg_attrs_count(const tg_attrs* attrs);
TG_EXPORT const char* tg_attrs_name(const tg_attrs* attrs, size_t position, tg_status* status);
TG_EXPORT tg_attr_type tg_attrs_type(const tg_attrs* attrs, const char* name, tg_status* status);
/* The number of ints, of an index's items or of a string's bytes; TG_UNKNOWN for any other value. */
TG_EXPORT int64_t tg_attrs_length(const tg_attrs* attrs, const char* name, tg_status* status);

/* Each fails unless the attribute is set and has that type. */
TG_EXPORT int tg_attrs_get_bool(const tg_attrs* attrs, const char* name, tg_status* status);
TG_EXPORT int64_t tg_attrs_get_int(const tg_attrs* attrs, const char* name, tg_status* status);
TG_EXPORT double tg_attrs_get_float(const tg_attrs* attrs, const char* name, tg_status* status);
TG_EXPORT const char* tg_attrs_get_string(const tg_attrs* attrs, const char* name, tg_status* status);
TG_EXPORT const int64_t* tg_attrs_get_ints(const tg_attrs* attrs, const char* name, size_t* count, tg_status* status);
TG_EXPORT tg_dtype tg_attrs_get_dtype(const tg_attrs* attrs, const char* name, tg_status* status);
TG_EXPORT void tg_attrs_get_index(const tg_attrs* attrs, const char* name, size_t position, tg_index_item* item,
                                  tg_status* status);

/* ---- Asking about ops. Their strings live for good. ---- */

typedef struct tg_op_info {
  size_t struct_size;
  size_t num_inputs;
  size_t num_attrs;
  /* The last input stands for one or more. */
  int is_variadic;
  int has_gradient;
} tg_op_info;

typedef struct tg_attr_info {
  size_t struct_size;
  const char* name;
  tg_attr_type type;
  /* It has no default. */
  int is_required;
} tg_attr_info;

/* Ops are listed in the order of their names. */
TG_EXPORT size_t tg_op_count(void);
TG_EXPORT const char* tg_op_name(size_t position, tg_status* status);
TG_EXPORT void tg_op_describe(const char* op, tg_op_info* info, tg_status* status);
TG_EXPORT const char* tg_op_input_name(const char* op, size_t position, tg_status* status);
TG_EXPORT void tg_op_describe_attr(const char* op, size_t position, tg_attr_info* info, tg_status* status);
/* The attributes that have a default. */
TG_EXPORT tg_attrs* tg_op_defaults(const char* op, tg_status* status);

/* ---- Executing ops, as `tapegrad.apply_op` does: tapes record them, and while tracing they become nodes. ---- */

/* Writes new handles to `outputs`, and returns their number. It fails if there are more than `max_outputs`. */
TG_EXPORT size_t tg_execute(const char* op, const tg_tensor* const* inputs, size_t num_inputs, const tg_attrs* attrs,
                            tg_tensor** outputs, size_t max_outputs, tg_status* status);
/* For an op with one result, and one or two inputs. */
TG_EXPORT tg_tensor* tg_unary(const char* op, const tg_tensor* x, const tg_attrs* attrs, tg_status* status);
TG_EXPORT tg_tensor* tg_binary(const char* op, const tg_tensor* x, const tg_tensor* y, const tg_attrs* attrs,
                               tg_status* status);

/* ---- Registering an op ---- */

/* One use of an op, as its callbacks see it. */
typedef struct tg_call tg_call;
typedef void (*tg_callback)(tg_call* call, tg_status* status);

typedef struct tg_attr_def {
  size_t struct_size;
  const char* name;
  tg_attr_type type;
} tg_attr_def;

/* The last input stands for one or more. */
#define TG_OP_VARIADIC 1u
/* The kernel rejects some values, so it runs even where nothing reads its results. */
#define TG_OP_CHECKS_VALUES 2u
/* The kernel has side effects, or is random: passes never fold, merge or prune it. */
#define TG_OP_IMPURE 4u
/* The op may be given complex inputs. Without this they are a TypeError, and no callback sees them. */
#define TG_OP_COMPLEX 8u

typedef struct tg_op_def {
  size_t struct_size;
  /* An identifier that no op has yet. */
  const char* name;
  const char* const* input_names;
  size_t num_inputs;
  size_t num_outputs;
  const tg_attr_def* attrs;
  size_t num_attrs;
  /* An attribute that is not set here is required. */
  const tg_attrs* defaults;
  /* Checks all that the kernel assumes, and sets each output's spec. Inputs are not cast to one dtype first. Shapes
   * may be unknown; once all the inputs' are known, the outputs' must be. */
  tg_callback shape;
  /* Fills each output. It is skipped where all are empty, unless a flag says that it must run. */
  tg_callback kernel;
  /* May be NULL. It computes with ops, so that it can be traced and differentiated in turn. */
  tg_callback gradient;
  void* user_data;
  uint64_t flags;
} tg_op_def;

TG_EXPORT void tg_register_op(const tg_op_def* def, tg_status* status);

/* In every callback. The attributes have their defaults filled in. */
TG_EXPORT void* tg_call_user_data(const tg_call* call);
TG_EXPORT const tg_attrs* tg_call_attrs(const tg_call* call);
TG_EXPORT size_t tg_call_num_inputs(const tg_call* call);
TG_EXPORT const tg_tensor* tg_call_input(const tg_call* call, size_t position, tg_status* status);

/* In a shape function. The rank, or any of `dims`, may be TG_UNKNOWN. */
TG_EXPORT void tg_call_set_spec(tg_call* call, size_t output, tg_dtype dtype, const int64_t* dims, int rank,
                                tg_status* status);
TG_EXPORT void tg_call_set_spec_like(tg_call* call, size_t output, const tg_tensor* like, tg_status* status);

/* In a kernel, for its shape; in a gradient, the result itself. */
TG_EXPORT const tg_tensor* tg_call_output(const tg_call* call, size_t position, tg_status* status);
/* In a kernel: row-major memory that overlaps no input. */
TG_EXPORT void* tg_call_output_data(tg_call* call, size_t position, tg_status* status);

/* In a gradient. A cotangent holds zeros where its output does not reach the target. */
TG_EXPORT const tg_tensor* tg_call_cotangent(const tg_call* call, size_t output, tg_status* status);
TG_EXPORT int tg_call_needs_gradient(const tg_call* call, size_t input);
/* It has the input's shape, and your handle stays yours. An input that is given none has no gradient. */
TG_EXPORT void tg_call_set_gradient(tg_call* call, size_t input, const tg_tensor* gradient, tg_status* status);

/* ---- Registering a graph pass ---- */

/* A graph that a pass is editing. Its values are tensors, and ops that the pass executes become new nodes. */
typedef struct tg_graph tg_graph;

typedef struct tg_pass_def {
  size_t struct_size;
  const char* name;
  void (*run)(tg_graph* graph, void* user_data, tg_status* status);
  void* user_data;
} tg_pass_def;

TG_EXPORT void tg_register_pass(const tg_pass_def* def, tg_status* status);

typedef struct tg_node_info {
  size_t struct_size;
  const char* op;
  /* Empty unless the user gave one. */
  const char* name;
  const tg_attrs* attrs;
  size_t num_inputs;
  size_t num_outputs;
  /* Estimates, or TG_UNKNOWN. */
  double flops;
  double bytes;
} tg_node_info;

/* A node is known by its position, which no edit changes: new nodes come last, and removed ones still count. */
TG_EXPORT size_t tg_graph_num_nodes(tg_graph* graph);
TG_EXPORT void tg_graph_describe_node(tg_graph* graph, size_t node, tg_node_info* info, tg_status* status);
TG_EXPORT const tg_tensor* tg_graph_node_input(tg_graph* graph, size_t node, size_t position, tg_status* status);
TG_EXPORT const tg_tensor* tg_graph_node_output(tg_graph* graph, size_t node, size_t position, tg_status* status);

TG_EXPORT size_t tg_graph_num_inputs(tg_graph* graph);
TG_EXPORT const tg_tensor* tg_graph_input(tg_graph* graph, size_t position, tg_status* status);
TG_EXPORT size_t tg_graph_num_outputs(tg_graph* graph);
TG_EXPORT const tg_tensor* tg_graph_output(tg_graph* graph, size_t position, tg_status* status);

/* The node that computes a value, or -1 for an input or a constant. */
TG_EXPORT int64_t tg_graph_producer(tg_graph* graph, const tg_tensor* value, tg_status* status);
/* A tensor with the value's elements; or NULL, with no error, unless it is a constant. */
TG_EXPORT const tg_tensor* tg_graph_constant(tg_graph* graph, const tg_tensor* value, tg_status* status);

/* Makes all that reads `value` read `replacement`, except the nodes that `replacement` is computed from. */
TG_EXPORT void tg_graph_replace(tg_graph* graph, const tg_tensor* value, const tg_tensor* replacement,
                                tg_status* status);
/* By the end of the pass, nothing may read the node's results. */
TG_EXPORT void tg_graph_remove(tg_graph* graph, size_t node, tg_status* status);

#ifdef __cplusplus
}
#endif

#endif /* TAPEGRAD_H */
