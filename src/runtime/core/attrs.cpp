#include "core/attrs.h"

#include "core/tensor.h"

namespace tapegrad {
namespace {

std::string format_index_item(const IndexItem& item) {
  const auto bound = [](std::optional<int64_t> value) { return value ? text(*value) : text(); };
  if (item.kind == IndexItem::Kind::position) return bound(item.start);
  if (item.kind == IndexItem::Kind::new_axis) return "None";
  if (item.kind == IndexItem::Kind::ellipsis) return "...";
  return text(bound(item.start), ":", bound(item.stop), item.step ? ":" : "", bound(item.step));
}

struct Formatter {
  std::string operator()(std::monostate) const { return "None"; }
  std::string operator()(bool value) const { return value ? "True" : "False"; }
  std::string operator()(int64_t value) const { return text(value); }
  std::string operator()(double value) const { return format_number(value); }
  std::string operator()(const std::string& value) const { return text("'", value, "'"); }
  std::string operator()(const Dims& value) const { return text("(", join(value), value.size() == 1 ? ",)" : ")"); }
  std::string operator()(DType value) const { return text(value); }
  std::string operator()(const Index& value) const { return text("[", join(value, format_index_item), "]"); }
  std::string operator()(const Payload&) const { return "<internal>"; }
};

}  // namespace

Attrs::Attrs(std::initializer_list<Item> items) : Attrs(std::vector<Item>(items)) {}

Attrs::Attrs(std::vector<Item> items) {
  if (!items.empty()) items_ = std::make_shared<const std::vector<Item>>(std::move(items));
}

const Attr& Attrs::operator[](std::string_view name) const {
  if (items_) {
    for (const Item& item : *items_) {
      if (item.name == name) return item.value;
    }
  }
  fail(Fault::type, "attribute '", name, "' is not set");
}

const char* type_name(AttrType type) {
  constexpr const char* kNames[] = {"bool", "int", "float", "str", "ints", "ints or None", "dtype", "index"};
  return kNames[static_cast<size_t>(type)];
}

std::string format_attr(const Attr& attr) { return std::visit(Formatter{}, attr); }

}  // namespace tapegrad
