#include "capi/plugin.h"

#include <set>

#include "capi/handles.h"
#include "capi/loader.h"
#include "core/dispatch.h"
#include "core/host.h"

namespace tapegrad {

void load_plugin(const std::string& path) {
  struct Loaded {
    std::recursive_mutex mutex;
    std::set<void*> libraries;
  };
  static Loaded& loaded = *new Loaded;
  const LongWork unlocked(kLongWork);
  const std::lock_guard lock(loaded.mutex);
  void* library = open_library(path);
  if (loaded.libraries.contains(library)) return;
  const auto initialize = reinterpret_cast<void (*)(tg_status*)>(find_symbol(library, "tg_plugin_init"));
  if (!initialize) fail(Fault::value, path, " is not a plugin: it does not export tg_plugin_init");
  try {
    const Isolation isolation;
    capi::call_out(initialize);
  } catch (const Error& error) {
    fail(error.fault(), "the plugin ", path, ": ", error.what());
  }
  loaded.libraries.insert(library);
}

}  // namespace tapegrad
