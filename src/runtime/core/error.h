#pragma once

#include <concepts>
#include <stdexcept>
#include <string>
#include <string_view>

namespace tapegrad {

enum class Fault { value, type, index, overflow, numerics, lookup, memory, buffer, state };

class Error : public std::runtime_error {
 public:
  Error(Fault fault, const std::string& message) : std::runtime_error(message), fault_(fault) {}
  Fault fault() const { return fault_; }

 private:
  Fault fault_;
};

inline std::string to_text(std::string_view text) { return std::string(text); }
std::string to_text(std::integral auto number) { return std::to_string(number); }

template <class... Parts>
std::string text(const Parts&... parts) {
  std::string result;
  ((result += to_text(parts)), ...);
  return result;
}

template <class Range, class Show>
std::string join(const Range& items, Show show) {
  std::string result;
  std::string_view separator;
  for (const auto& item : items) {
    result.append(separator).append(show(item));
    separator = ", ";
  }
  return result;
}

template <class Range>
std::string join(const Range& items) {
  return join(items, [](const auto& item) { return text(item); });
}

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(Fault fault, const Parts&... parts) {
  throw Error(fault, text(parts...));
}

}  // namespace tapegrad
