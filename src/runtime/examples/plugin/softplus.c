/* An op, softplus(x) = log(1 + exp(beta * x)) / beta, and a pass that puts it in place of log1p(exp(x)). */
#include <math.h>
#include <string.h>
#include <tapegrad.h>

static void shape(tg_call* call, tg_status* status) {
  const tg_tensor* x = tg_call_input(call, 0, status);
  if (tg_tensor_dtype(x) != TG_FLOAT32 && tg_tensor_dtype(x) != TG_FLOAT64) {
    tg_status_set(status, TG_TYPE_ERROR, "needs float32 or float64");
  } else if (!(tg_attrs_get_float(tg_call_attrs(call), "beta", status) > 0)) {
    tg_status_set(status, TG_VALUE_ERROR, "beta must be above zero");
  }
  tg_call_set_spec_like(call, 0, x, status);
}

/* Unlike the formula, this never overflows. */
static double softplus(double x, double beta) { return fmax(x, 0) + log1p(exp(-fabs(beta * x))) / beta; }

static void kernel(tg_call* call, tg_status* status) {
  const tg_tensor* x = tg_call_input(call, 0, status);
  const double beta = tg_attrs_get_float(tg_call_attrs(call), "beta", status);
  const void* in = tg_tensor_data(x, status);
  void* out = tg_call_output_data(call, 0, status);
  const int64_t size = tg_tensor_size(x);
  if (tg_status_code(status) != TG_OK) return;
  if (tg_tensor_dtype(x) == TG_FLOAT32) {
    for (int64_t i = 0; i < size; ++i) ((float*)out)[i] = (float)softplus(((const float*)in)[i], beta);
  } else {
    for (int64_t i = 0; i < size; ++i) ((double*)out)[i] = softplus(((const double*)in)[i], beta);
  }
}

/* cotangent * sigmoid(beta * x). After an error the later calls do nothing, so none needs a check. */
static void gradient(tg_call* call, tg_status* status) {
  tg_tensor* beta = tg_tensor_scalar(tg_attrs_get_float(tg_call_attrs(call), "beta", status), status);
  tg_tensor* scaled = tg_binary("multiply", tg_call_input(call, 0, status), beta, NULL, status);
  tg_tensor* slope = tg_unary("sigmoid", scaled, NULL, status);
  tg_tensor* result = tg_binary("multiply", tg_call_cotangent(call, 0, status), slope, NULL, status);
  tg_call_set_gradient(call, 0, result, status);
  tg_tensor_free(result);
  tg_tensor_free(slope);
  tg_tensor_free(scaled);
  tg_tensor_free(beta);
}

static int is_op(tg_graph* graph, int64_t node, const char* op, tg_status* status) {
  tg_node_info info = {.struct_size = sizeof info};
  if (node < 0) return 0;
  tg_graph_describe_node(graph, (size_t)node, &info, status);
  return tg_status_code(status) == TG_OK && strcmp(info.op, op) == 0;
}

static void use_softplus(tg_graph* graph, void* user_data, tg_status* status) {
  const size_t count = tg_graph_num_nodes(graph);
  (void)user_data;
  for (size_t node = 0; node < count; ++node) {
    if (!is_op(graph, (int64_t)node, "log1p", status)) continue;
    const int64_t inner = tg_graph_producer(graph, tg_graph_node_input(graph, node, 0, status), status);
    if (!is_op(graph, inner, "exp", status)) continue;
    tg_tensor* stable = tg_unary("softplus", tg_graph_node_input(graph, (size_t)inner, 0, status), NULL, status);
    tg_graph_replace(graph, tg_graph_node_output(graph, node, 0, status), stable, status);
    tg_tensor_free(stable);
  }
}

void tg_plugin_init(tg_status* status) {
  static const char* const inputs[] = {"x"};
  const tg_attr_def attrs[] = {{.struct_size = sizeof(tg_attr_def), .name = "beta", .type = TG_ATTR_FLOAT}};
  tg_attrs* defaults = tg_attrs_new(status);
  const tg_op_def op = {.struct_size = sizeof op,
                        .name = "softplus",
                        .input_names = inputs,
                        .num_inputs = 1,
                        .num_outputs = 1,
                        .attrs = attrs,
                        .num_attrs = 1,
                        .defaults = defaults,
                        .shape = shape,
                        .kernel = kernel,
                        .gradient = gradient};
  const tg_pass_def pass = {.struct_size = sizeof pass, .name = "use_softplus", .run = use_softplus};
  tg_attrs_set_float(defaults, "beta", 1.0, status);
  tg_register_op(&op, status);
  tg_register_pass(&pass, status);
  tg_attrs_free(defaults);
}
