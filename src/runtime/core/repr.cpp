#include <charconv>
#include <cmath>
#include <cstring>

#include "core/tensor.h"

namespace tapegrad {
namespace {

constexpr int64_t kWholeUpTo = 100;
constexpr int64_t kEdgeItems = 3;
// Eliding the middle of each axis is not enough for a tensor with many short axes.
constexpr int kMostItems = 256;

template <class T>
std::string format_item(T item) {
  if constexpr (std::is_same_v<T, Bool>) {
    return item ? "True" : "False";
  } else if constexpr (std::is_integral_v<T>) {
    return text(item);
  } else if constexpr (Complex<T>) {
    const std::string imaginary = format_item(item.imag());
    return text(format_item(item.real()), imaginary.starts_with('-') ? "" : "+", imaginary, "j");
  } else {
    if (std::isnan(item)) return "nan";
    char digits[32];
    std::string shortest(digits, std::to_chars(digits, std::end(digits), item).ptr);
    return shortest.find_first_of(".en") == std::string::npos ? shortest + ".0" : shortest;
  }
}

struct Printer {
  const Tensor& tensor;
  size_t indent;
  Dims strides = tensor.strides();
  int items_left = kMostItems;
  std::string out{};

  void print(const char* data, size_t axis) {
    const Shape& shape = tensor.shape();
    if (axis == shape.rank()) {
      --items_left;
      out += visit_dtype(tensor.dtype(), [&](auto item) {
        std::memcpy(static_cast<void*>(&item), data, sizeof item);
        return format_item(item);
      });
      return;
    }
    const bool elide = shape.size() > kWholeUpTo && shape[axis] > 2 * kEdgeItems;
    const std::string separator = axis + 1 == shape.rank() ? ", " : text(",\n", std::string(indent + axis + 1, ' '));
    out += '[';
    for (int64_t i = 0; i < shape[axis]; ++i) {
      if (i > 0) out += separator;
      if (items_left == 0) {
        out += "...";
        break;
      }
      if (elide && i == kEdgeItems) {
        out += "...";
        i = shape[axis] - kEdgeItems - 1;
      } else {
        print(data + i * strides[axis], axis + 1);
      }
    }
    out += ']';
  }
};

}  // namespace

std::string format_number(double number) { return format_item(number); }

std::string format_values(const Tensor& tensor, size_t indent) {
  if (tensor.is_traced()) return "<traced>";
  if (tensor.devices()) {
    std::string out;
    for (int i = 0; i < tensor.devices(); ++i) {
      const std::string label = text("cpu:", i, ": ");
      out += text(i ? text(",\n", std::string(indent + 1, ' ')) : "{", label,
                  format_values(tensor.on_device(i), indent + 1 + label.size()));
    }
    return out + "}";
  }
  if (tensor.shape().size() == 0) return "[]";
  Printer printer{tensor, indent};
  printer.print(static_cast<const char*>(tensor.data()), 0);
  return printer.out;
}

std::string repr(const Tensor& tensor) {
  constexpr std::string_view kOpening = "Tensor(";
  return text(kOpening, format_values(tensor, kOpening.size()), ", shape=", tensor.shape(), ", dtype=", tensor.dtype(),
              ", device=", tensor.device(), ")");
}

}  // namespace tapegrad
