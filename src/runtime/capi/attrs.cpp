// Attributes, and what the registry says about ops.
#include "capi/handles.h"

using namespace tapegrad;
using namespace tapegrad::capi;

static_assert(static_cast<int>(AttrType::boolean) == TG_ATTR_BOOL &&
              static_cast<int>(AttrType::index) == TG_ATTR_INDEX);
static_assert(static_cast<int>(IndexItem::Kind::ellipsis) == TG_INDEX_ELLIPSIS);

namespace {

void set_attr(tg_attrs* attrs, const char* name, tg_status* status, const std::function<Attr()>& value) {
  guard(status,
        [&] { required(attrs, "attrs")->values.insert_or_assign(required(name, "an attribute's name"), value()); });
}

const Attr& attr_named(const tg_attrs* attrs, const char* name) {
  required(name, "an attribute's name");
  if (!attrs || !attrs->values.contains(name)) fail(Fault::lookup, "attribute '", name, "' is not set");
  return attrs->values.find(name)->second;
}

template <class T>
const T& typed_attr(const tg_attrs* attrs, const char* name, AttrType type) {
  const Attr& attr = attr_named(attrs, name);
  if (const T* value = std::get_if<T>(&attr)) return *value;
  fail(Fault::type, "attribute '", name, "' is ", format_attr(attr), ", not ", type_name(type));
}

IndexItem to_index_item(const tg_index_item& item) {
  const int kind = number_in(item.kind);
  if (kind < TG_INDEX_POSITION || kind > TG_INDEX_ELLIPSIS) fail(Fault::value, "there is no kind of index ", kind);
  IndexItem result{static_cast<IndexItem::Kind>(kind)};
  if (kind == TG_INDEX_POSITION || (kind == TG_INDEX_RANGE && item.has_start)) result.start = item.start;
  if (kind == TG_INDEX_RANGE && item.has_stop) result.stop = item.stop;
  if (kind == TG_INDEX_RANGE && item.has_step) result.step = item.step;
  return result;
}

const Op& op_named(const char* name) { return find_op(required(name, "the op's name")); }

}  // namespace

tg_attrs::tg_attrs(const Op& op, const Attrs& attrs) {
  for (const AttrSchema& schema : op.attrs) values.emplace(schema.name, attrs[schema.name]);
}

tg_attrs* tg_attrs_new(tg_status* status) {
  return guard(status, [] { return new tg_attrs; });
}

void tg_attrs_free(tg_attrs* attrs) { delete attrs; }

void tg_attrs_set_bool(tg_attrs* attrs, const char* name, int value, tg_status* status) {
  set_attr(attrs, name, status, [&] { return value != 0; });
}

void tg_attrs_set_int(tg_attrs* attrs, const char* name, int64_t value, tg_status* status) {
  set_attr(attrs, name, status, [&] { return value; });
}

void tg_attrs_set_float(tg_attrs* attrs, const char* name, double value, tg_status* status) {
  set_attr(attrs, name, status, [&] { return value; });
}

void tg_attrs_set_string(tg_attrs* attrs, const char* name, const char* value, tg_status* status) {
  set_attr(attrs, name, status, [&] { return std::string(required(value, "the string")); });
}

void tg_attrs_set_ints(tg_attrs* attrs, const char* name, const int64_t* values, size_t count, tg_status* status) {
  set_attr(attrs, name, status, [&] { return count ? Dims(values, required(values, "values") + count) : Dims(); });
}

void tg_attrs_set_none(tg_attrs* attrs, const char* name, tg_status* status) {
  set_attr(attrs, name, status, [] { return Attr(); });
}

void tg_attrs_set_dtype(tg_attrs* attrs, const char* name, tg_dtype value, tg_status* status) {
  set_attr(attrs, name, status, [&] { return to_dtype(number_in(value)); });
}

void tg_attrs_set_index(tg_attrs* attrs, const char* name, const tg_index_item* items, size_t count,
                        tg_status* status) {
  set_attr(attrs, name, status, [&] {
    Index index;
    for (size_t i = 0; i < count; ++i) {
      index.push_back(to_index_item(read_struct(items, TG_FIRST_VERSION(tg_index_item, step), i)));
    }
    return index;
  });
}

size_t tg_attrs_count(const tg_attrs* attrs) { return attrs ? attrs->values.size() : 0; }

const char* tg_attrs_name(const tg_attrs* attrs, size_t position, tg_status* status) {
  return guard(status, [&] {
    checked_position(position, tg_attrs_count(attrs), "attribute");
    return std::next(attrs->values.begin(), position)->first.c_str();
  });
}

tg_attr_type tg_attrs_type(const tg_attrs* attrs, const char* name, tg_status* status) {
  // In the order of `Attr`'s alternatives.
  static constexpr tg_attr_type kTypes[] = {TG_ATTR_OPTIONAL_INTS, TG_ATTR_BOOL, TG_ATTR_INT,   TG_ATTR_FLOAT,
                                            TG_ATTR_STRING,        TG_ATTR_INTS, TG_ATTR_DTYPE, TG_ATTR_INDEX};
  return guard(status, [&] { return kTypes[attr_named(attrs, name).index()]; });
}

int64_t tg_attrs_length(const tg_attrs* attrs, const char* name, tg_status* status) {
  const auto length = [](const auto& value) -> int64_t {
    if constexpr (requires { value.size(); }) return value.size();
    return TG_UNKNOWN;
  };
  return guard(status, [&] { return std::visit(length, attr_named(attrs, name)); });
}

int tg_attrs_get_bool(const tg_attrs* attrs, const char* name, tg_status* status) {
  return guard(status, [&] { return typed_attr<bool>(attrs, name, AttrType::boolean); });
}

int64_t tg_attrs_get_int(const tg_attrs* attrs, const char* name, tg_status* status) {
  return guard(status, [&] { return typed_attr<int64_t>(attrs, name, AttrType::integer); });
}

double tg_attrs_get_float(const tg_attrs* attrs, const char* name, tg_status* status) {
  return guard(status, [&] { return typed_attr<double>(attrs, name, AttrType::real); });
}

const char* tg_attrs_get_string(const tg_attrs* attrs, const char* name, tg_status* status) {
  return guard(status, [&] { return typed_attr<std::string>(attrs, name, AttrType::string).c_str(); });
}

const int64_t* tg_attrs_get_ints(const tg_attrs* attrs, const char* name, size_t* count, tg_status* status) {
  if (count) *count = 0;
  return guard(status, [&] {
    const Dims& dims = typed_attr<Dims>(attrs, name, AttrType::integers);
    *required(count, "count") = dims.size();
    return dims.data();
  });
}

tg_dtype tg_attrs_get_dtype(const tg_attrs* attrs, const char* name, tg_status* status) {
  return guard(status, [&] { return static_cast<tg_dtype>(typed_attr<DType>(attrs, name, AttrType::dtype)); });
}

void tg_attrs_get_index(const tg_attrs* attrs, const char* name, size_t position, tg_index_item* item,
                        tg_status* status) {
  guard(status, [&] {
    const Index& index = typed_attr<Index>(attrs, name, AttrType::index);
    const auto& [kind, start, stop, step] = index[checked_position(position, index.size(), "item")];
    write_struct(item,
                 {0, static_cast<tg_index_kind>(kind), start.has_value(), stop.has_value(), step.has_value(),
                  start.value_or(0), stop.value_or(0), step.value_or(0)},
                 TG_FIRST_VERSION(tg_index_item, step));
  });
}

size_t tg_op_count() { return registered_ops().size(); }

const char* tg_op_name(size_t position, tg_status* status) {
  return guard(status, [&] {
    std::vector<const Op*> ops = registered_ops();
    std::ranges::sort(ops, {}, &Op::name);
    return ops[checked_position(position, ops.size(), "op")]->name.c_str();
  });
}

void tg_op_describe(const char* name, tg_op_info* info, tg_status* status) {
  guard(status, [&] {
    const Op& op = op_named(name);
    write_struct(info, {0, op.inputs.size(), op.attrs.size(), op.variadic, find_gradient(op) != nullptr},
                 TG_FIRST_VERSION(tg_op_info, has_gradient));
  });
}

const char* tg_op_input_name(const char* name, size_t position, tg_status* status) {
  return guard(status, [&] {
    const Op& op = op_named(name);
    return op.inputs[checked_position(position, op.inputs.size(), "input")].c_str();
  });
}

void tg_op_describe_attr(const char* name, size_t position, tg_attr_info* info, tg_status* status) {
  guard(status, [&] {
    const Op& op = op_named(name);
    const AttrSchema& schema = op.attrs[checked_position(position, op.attrs.size(), "attribute")];
    write_struct(info, {0, schema.name.c_str(), static_cast<tg_attr_type>(schema.type), !schema.fallback},
                 TG_FIRST_VERSION(tg_attr_info, is_required));
  });
}

tg_attrs* tg_op_defaults(const char* name, tg_status* status) {
  return guard(status, [&] {
    auto defaults = std::make_unique<tg_attrs>();
    for (const AttrSchema& schema : op_named(name).attrs) {
      if (schema.fallback) defaults->values.emplace(schema.name, *schema.fallback);
    }
    return defaults.release();
  });
}
