// The typed, constant parameters of an op, such as `axis`.
#pragma once

#include <memory>
#include <variant>
#include <vector>

#include "core/spec.h"

namespace tapegrad {

// One part of a NumPy basic index.
struct IndexItem {
  enum class Kind { position, range, new_axis, ellipsis } kind = Kind::range;
  std::optional<int64_t> start{}, stop{}, step{};
};
using Index = std::vector<IndexItem>;

// State of the runtime's own, such as a function to call. Users can neither set nor read it.
using Payload = std::shared_ptr<const void>;

using Attr = std::variant<std::monostate, bool, int64_t, double, std::string, Dims, DType, Index, Payload>;
enum class AttrType { boolean, integer, real, string, integers, optional_integers, dtype, index };

struct AttrSchema {
  std::string name;
  AttrType type;
  std::optional<Attr> fallback{};
  std::vector<std::string> choices{};
};

// Immutable and cheap to copy. Names must outlive it: they are literals, or belong to a registered op.
class Attrs {
 public:
  struct Item {
    std::string_view name;
    Attr value;
  };

  Attrs() = default;
  Attrs(std::initializer_list<Item> items);
  explicit Attrs(std::vector<Item> items);

  const Attr& operator[](std::string_view name) const;
  template <class T>
  const T& get(std::string_view name) const {
    return std::get<T>((*this)[name]);
  }
  // Null where the attribute is None.
  template <class T>
  const T* get_optional(std::string_view name) const {
    return std::get_if<T>(&(*this)[name]);
  }
  template <class T>
  const T& payload(std::string_view name) const {
    return *static_cast<const T*>(get<Payload>(name).get());
  }

 private:
  std::shared_ptr<const std::vector<Item>> items_;
};

const char* type_name(AttrType type);
std::string format_attr(const Attr& attr);

}  // namespace tapegrad
