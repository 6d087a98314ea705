/* A plugin that calls every function of the first C API, and fails to load if one gives a wrong answer. */
#include <stdio.h>
#include <string.h>
#include <tapegrad.h>

#define CHECK(condition)                                                                       \
  if (!(condition) || tg_status_code(s) != TG_OK) {                                            \
    char text[999];                                                                            \
    snprintf(text, sizeof text, "line %d: %s %s", __LINE__, #condition, tg_status_message(s)); \
    tg_status_set(s, TG_RUNTIME_ERROR, text);                                                  \
    return;                                                                                    \
  }

/* Whether the call before it failed in this way. */
static int failed(tg_status* s, tg_code code, const char* words) {
  const int as_expected = tg_status_code(s) == code && strstr(tg_status_message(s), words);
  if (as_expected) tg_status_set(s, TG_OK, NULL);
  return as_expected;
}

static const int64_t two_by_two[] = {2, 2};
static const double numbers[] = {1, 2, 3, 4};

static void check_tensors(tg_status* s) {
  tg_tensor* x = tg_tensor_new(TG_FLOAT64, two_by_two, 2, numbers, s);
  tg_tensor *same = tg_tensor_retain(x, s), *zero = tg_tensor_new(TG_INT32, NULL, 0, NULL, s), *results[2];
  tg_tensor* product = tg_binary("matmul", x, x, NULL, s);
  const tg_tensor* pair[] = {x, zero};
  CHECK(tg_tensor_rank(x) == 2 && tg_tensor_dim(x, 1) == 2 && tg_tensor_dim(x, 2) == TG_UNKNOWN);
  CHECK(tg_tensor_size(x) == 4 && tg_tensor_dtype(zero) == TG_INT32 && *(const int32_t*)tg_tensor_data(zero, s) == 0);
  CHECK(tg_tensor_is(x, same) && !tg_tensor_is(x, product) && ((const double*)tg_tensor_data(product, s))[3] == 22);
  CHECK(tg_execute("identity_n", pair, 2, NULL, results, 2, s) == 2 && tg_tensor_rank(results[1]) == 0);
  CHECK(!tg_execute("identity_n", pair, 2, NULL, results, 1, s) && failed(s, TG_VALUE_ERROR, "room for 1"));
  CHECK(!tg_unary("absent", x, NULL, s) && !tg_unary("exp", x, NULL, s) && failed(s, TG_LOOKUP_ERROR, "'absent'"));
  CHECK(!tg_unary("exp", NULL, NULL, s) && failed(s, TG_VALUE_ERROR, "is NULL"));
  CHECK(!tg_unary("add", x, NULL, s) && failed(s, TG_TYPE_ERROR, "takes 2 inputs"));
  CHECK(!tg_tensor_new((tg_dtype)99, NULL, 0, NULL, s) && failed(s, TG_TYPE_ERROR, "no dtype 99"));
  CHECK(!tg_tensor_new(TG_BOOL, NULL, TG_UNKNOWN, NULL, s) && failed(s, TG_VALUE_ERROR, "known shape"));
  tg_tensor_free(x), tg_tensor_free(same), tg_tensor_free(zero), tg_tensor_free(product);
  tg_tensor_free(results[0]), tg_tensor_free(results[1]), tg_tensor_free(NULL);
}

static void check_attrs(tg_status* s) {
  tg_attrs *all = tg_attrs_new(s), *slice = tg_attrs_new(s);
  const tg_index_item index[] = {{sizeof index[0], TG_INDEX_POSITION, 0, 0, 0, 1, 0, 0},
                                 {sizeof index[0], TG_INDEX_RANGE, 0, 0, 1, 0, 0, -1}};
  tg_index_item item = {.struct_size = sizeof item};
  size_t count;
  tg_attrs_set_bool(all, "a", 7, s), tg_attrs_set_int(all, "b", -3, s), tg_attrs_set_float(all, "c", 0.5, s);
  tg_attrs_set_string(all, "d", "word", s), tg_attrs_set_ints(all, "e", two_by_two, 2, s);
  tg_attrs_set_none(all, "f", s), tg_attrs_set_dtype(all, "g", TG_INT64, s);
  CHECK(tg_attrs_count(all) == 7 && !strcmp(tg_attrs_name(all, 3, s), "d") && tg_attrs_length(all, "d", s) == 4);
  CHECK(tg_attrs_get_bool(all, "a", s) == 1 && tg_attrs_get_int(all, "b", s) == -3);
  CHECK(tg_attrs_get_float(all, "c", s) == 0.5 && !strcmp(tg_attrs_get_string(all, "d", s), "word"));
  CHECK(tg_attrs_get_ints(all, "e", &count, s)[1] == 2 && count == 2 && tg_attrs_get_dtype(all, "g", s) == TG_INT64);
  CHECK(tg_attrs_type(all, "f", s) == TG_ATTR_OPTIONAL_INTS && tg_attrs_type(all, "c", s) == TG_ATTR_FLOAT);
  CHECK(!tg_attrs_get_int(all, "c", s) && failed(s, TG_TYPE_ERROR, "'c' is 0.5, not int"));
  CHECK(!tg_attrs_get_int(NULL, "c", s) && failed(s, TG_LOOKUP_ERROR, "'c' is not set"));

  tg_attrs_set_index(slice, "index", index, 2, s), tg_attrs_get_index(slice, "index", 1, &item, s);
  tg_tensor *x = tg_tensor_new(TG_FLOAT64, two_by_two, 2, numbers, s), *row = tg_unary("slice", x, slice, s);
  CHECK(item.step == -1 && !item.has_start && *(const double*)tg_tensor_data(row, s) == 4);
  CHECK(!tg_unary("exp", x, all, s) && failed(s, TG_TYPE_ERROR, "no attribute 'a'"));
  tg_tensor_free(x), tg_tensor_free(row), tg_attrs_free(all), tg_attrs_free(slice);
}

static void check_metadata(tg_status* s) {
  /* As a later header might declare it. */
  struct {
    tg_op_info info;
    int64_t later;
  } grown = {{.struct_size = sizeof grown}, 77};
  tg_attr_info attr = {.struct_size = sizeof attr}, unsized = {0};
  tg_attrs* defaults = tg_op_defaults("bias_add", s);
  tg_op_describe("matmul", &grown.info, s), tg_op_describe_attr("cast", 0, &attr, s);
  CHECK(tg_api_version() >= TG_API_VERSION && tg_op_count() > 50 && !strcmp(tg_op_name(0, s), "abs"));
  CHECK(grown.info.num_inputs == 2 && grown.info.num_attrs == 2 && grown.info.has_gradient && grown.later == 77);
  CHECK(!strcmp(attr.name, "dtype") && attr.type == TG_ATTR_DTYPE && attr.is_required);
  CHECK(!strcmp(tg_op_input_name("bias_add", 1, s), "bias"));
  CHECK(!strcmp(tg_attrs_get_string(defaults, "data_format", s), "NHWC"));
  tg_op_describe_attr("cast", 0, &unsized, s);
  CHECK(failed(s, TG_VALUE_ERROR, "sizeof(tg_attr_info)"));
  tg_attrs_free(defaults);
}

/* probe(x, y, scale) gives scale * x * y, and the number of elements. Both inputs are float64, of one shape. */
static void shape(tg_call* call, tg_status* s) {
  const tg_tensor *x = tg_call_input(call, 0, s), *y = tg_call_input(call, 1, s);
  CHECK(tg_call_num_inputs(call) == 2 && tg_call_user_data(call) == numbers);
  CHECK(!tg_call_output_data(call, 0, s) && failed(s, TG_RUNTIME_ERROR, "only for a kernel"));
  if (tg_tensor_dtype(x) != TG_FLOAT64 || tg_tensor_dtype(y) != TG_FLOAT64 || tg_tensor_size(x) != tg_tensor_size(y)) {
    tg_status_set(s, TG_VALUE_ERROR, "needs two float64 of one shape \xff");
  }
  tg_call_set_spec_like(call, 0, x, s), tg_call_set_spec(call, 1, TG_INT64, NULL, 0, s);
}

static void kernel(tg_call* call, tg_status* s) {
  tg_tensor* product = tg_binary("multiply", tg_call_input(call, 0, s), tg_call_input(call, 1, s), NULL, s);
  const double *in = tg_tensor_data(product, s), scale = tg_attrs_get_float(tg_call_attrs(call), "scale", s);
  double* out = tg_call_output_data(call, 0, s);
  const int64_t size = tg_tensor_size(tg_call_output(call, 0, s));
  CHECK(in && out);
  for (int64_t i = 0; i < size; ++i) out[i] = scale * in[i];
  *(int64_t*)tg_call_output_data(call, 1, s) = size;
  tg_tensor_free(product);
}

static void gradient(tg_call* call, tg_status* s) {
  for (size_t i = 0; i < 2; ++i) {
    const tg_tensor* inputs[] = {tg_call_cotangent(call, 0, s), tg_call_input(call, 1 - i, s)};
    tg_tensor* outputs[2] = {NULL, NULL};
    if (!tg_call_needs_gradient(call, i)) continue;
    tg_execute("probe", inputs, 2, tg_call_attrs(call), outputs, 2, s);
    tg_call_set_gradient(call, i, outputs[0], s);
    tg_tensor_free(outputs[0]), tg_tensor_free(outputs[1]);
  }
}

/* For `negative(x * 3)` of two elements: makes it `x * 3 + 1`. */
static void pass(tg_graph* graph, void* user_data, tg_status* s) {
  tg_node_info info = {.struct_size = sizeof info};
  const tg_tensor *output = tg_graph_output(graph, 0, s), *product = tg_graph_node_output(graph, 0, 0, s);
  const tg_tensor* three = tg_graph_constant(graph, tg_graph_node_input(graph, 0, 1, s), s);
  tg_graph_describe_node(graph, 0, &info, s);
  CHECK(!user_data && tg_graph_num_nodes(graph) == 2 && tg_graph_num_inputs(graph) + tg_graph_num_outputs(graph) == 2);
  CHECK(!strcmp(info.op, "multiply") && !*info.name && info.num_inputs == 2 && info.flops == 2 && info.bytes == 40);
  CHECK(tg_graph_producer(graph, output, s) == 1 && tg_graph_producer(graph, tg_graph_input(graph, 0, s), s) == -1);
  CHECK(*(const double*)tg_tensor_data(three, s) == 3 && !tg_graph_constant(graph, output, s));
  CHECK(!tg_graph_node_input(graph, 9, 0, s) && failed(s, TG_INDEX_ERROR, "no node 9"));
  tg_tensor *one = tg_tensor_scalar(1, s), *sum = tg_binary("add", product, one, NULL, s);
  tg_graph_replace(graph, output, sum, s), tg_graph_remove(graph, 1, s);
  tg_tensor_free(one), tg_tensor_free(sum);
}

static void register_all(tg_status* s) {
  const char* const inputs[] = {"x", "y"};
  const tg_attr_def attr = {sizeof attr, "scale", TG_ATTR_FLOAT};
  struct {
    tg_op_def def;
    int64_t later;
  } grown = {{sizeof grown, "probe", inputs, 2, 2, &attr, 1, NULL, shape, kernel, gradient, (void*)numbers, 0}, 1};
  const tg_pass_def pass_def = {sizeof pass_def, "probe", pass, NULL};
  tg_register_op(&grown.def, s);
  CHECK(failed(s, TG_VALUE_ERROR, "upgrade tapegrad"));
  grown.later = 0;
  tg_register_op(&grown.def, s), tg_register_pass(&pass_def, s);
  CHECK(1);
  grown.def.struct_size = sizeof grown.def;
  tg_register_op(&grown.def, s);
  CHECK(failed(s, TG_VALUE_ERROR, "'probe' is already registered"));
}

void tg_plugin_init(tg_status* s) {
  void (*const parts[])(tg_status*) = {check_tensors, check_attrs, check_metadata, register_all};
  tg_status* own = tg_status_new();
  for (size_t i = 0; i < 4 && tg_status_code(own) == TG_OK; ++i) parts[i](own);
  tg_status_set(s, tg_status_code(own), tg_status_message(own));
  tg_status_free(own);
}
