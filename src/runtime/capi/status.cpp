#include "capi/handles.h"

namespace tapegrad::capi {

// The codes are the faults, in their order.
static_assert(static_cast<int>(Fault::value) + 1 == TG_VALUE_ERROR);
static_assert(static_cast<int>(Fault::state) + 1 == TG_RUNTIME_ERROR);

void store_current_exception(tg_status& status) {
  try {
    throw;
  } catch (const Error& error) {
    status = {static_cast<tg_code>(static_cast<int>(error.fault()) + 1), error.what(), nullptr};
  } catch (const std::bad_alloc&) {
    status = {TG_MEMORY_ERROR, "out of memory", nullptr};
  } catch (const std::exception& error) {
    status = {TG_RUNTIME_ERROR, error.what(), std::current_exception()};
  }
}

void call_out(const std::function<void(tg_status*)>& callback) {
  tg_status status;
  callback(&status);
  if (status.foreign) std::rethrow_exception(status.foreign);
  if (status.code != TG_OK) fail(static_cast<Fault>(status.code - 1), status.message);
}

size_t checked_position(size_t position, size_t count, const char* what) {
  if (position >= count) fail(Fault::index, "there is no ", what, " ", position, " among ", count);
  return position;
}

size_t checked_size(const void* given, size_t least, const char* type) {
  constexpr size_t kLargestStruct = 4096;
  const size_t size = *static_cast<const size_t*>(required(given, type));
  if (size < least || size > kLargestStruct) {
    fail(Fault::value, "struct_size is ", size, "; set it to sizeof(", type, ")");
  }
  return size;
}

}  // namespace tapegrad::capi

int tg_api_version() { return TG_API_VERSION; }

tg_status* tg_status_new() { return new (std::nothrow) tg_status; }
void tg_status_free(tg_status* status) { delete status; }
tg_code tg_status_code(const tg_status* status) { return status ? status->code : TG_VALUE_ERROR; }
const char* tg_status_message(const tg_status* status) {
  return status ? status->message.c_str() : "the status is NULL";
}

void tg_status_set(tg_status* status, tg_code code, const char* message) {
  if (!status) return;
  const int number = tapegrad::capi::number_in(code);
  const tg_code known = number < TG_OK || number > TG_RUNTIME_ERROR ? TG_RUNTIME_ERROR : static_cast<tg_code>(number);
  *status = {known, known == TG_OK ? "" : message ? message : "failed", nullptr};
}
