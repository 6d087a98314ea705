// What the C API's opaque types are, and the guard that keeps exceptions on this side of it.
#pragma once

#include <tapegrad.h>

#include <cstring>
#include <map>
#include <mutex>

#include "core/op.h"

struct tg_status {
  tg_code code = TG_OK;
  std::string message;
  // One that is not the core's, such as Python's, goes through C unchanged.
  std::exception_ptr foreign;
};

struct tg_tensor {
  explicit tg_tensor(tapegrad::Tensor tensor) : tensor(std::move(tensor)) {}

  const tapegrad::Tensor tensor;
  // Made on first use, for a strided tensor.
  mutable std::mutex mutex;
  mutable tapegrad::Tensor compacted;
};

struct tg_attrs {
  tg_attrs() = default;
  tg_attrs(const tapegrad::Op& op, const tapegrad::Attrs& attrs);

  std::map<std::string, tapegrad::Attr, std::less<>> values;
};

namespace tapegrad::capi {

// For a `catch (...)`.
void store_current_exception(tg_status& status);

template <class Body>
auto guard(tg_status* status, Body&& body) {
  using Result = decltype(body());
  if (!status || status->code != TG_OK) return Result();
  try {
    return body();
  } catch (...) {
    store_current_exception(*status);
    return Result();
  }
}

// Calls C, and throws the error that it leaves.
void call_out(const std::function<void(tg_status*)>& callback);

template <class T>
T* required(T* pointer, const char* what) {
  if (!pointer) fail(Fault::value, what, " is NULL");
  return pointer;
}

inline const Tensor& tensor_of(const tg_tensor* handle) { return required(handle, "a tensor")->tensor; }

size_t checked_position(size_t position, size_t count, const char* what);
DType to_dtype(int dtype);
Shape to_shape(const int64_t* dims, int rank);
// Checks `struct_size` against the size of the struct's first version.
size_t checked_size(const void* given, size_t least, const char* type);

// C may put any int in an enum, which C++ may not read as that enum.
template <class Enum>
int number_in(const Enum& value) {
  int number;
  static_assert(sizeof number == sizeof value);
  std::memcpy(&number, &value, sizeof number);
  return number;
}

// `least` is where the first version of the struct ended. Members that the caller's version lacks are zero.
template <class T>
T read_struct(const T* given, size_t least, const char* type, size_t position = 0) {
  const size_t size = checked_size(given, least, type);
  const char* start = reinterpret_cast<const char*>(given) + position * size;
  if (std::any_of(start + std::min(size, sizeof(T)), start + size, std::identity())) {
    fail(Fault::value, "this ", type, " sets a member that API version ", TG_API_VERSION, " lacks; upgrade tapegrad");
  }
  T copy{};
  std::memcpy(&copy, start, std::min(size, sizeof(T)));
  return copy;
}

// Members that this version lacks keep the caller's values.
template <class T>
void write_struct(T* target, T value, size_t least, const char* type) {
  value.struct_size = checked_size(target, least, type);
  std::memcpy(target, &value, std::min(value.struct_size, sizeof(T)));
}

#define TG_FIRST_VERSION(type, last) offsetof(type, last) + sizeof(type::last), #type

}  // namespace tapegrad::capi
