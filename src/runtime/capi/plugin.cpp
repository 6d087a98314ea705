#include "capi/plugin.h"

#include <dlfcn.h>

#include <set>

#include "capi/handles.h"
#include "core/dispatch.h"
#include "core/host.h"

namespace tapegrad {
namespace {

std::string loader_error() {
  const char* message = dlerror();
  return message ? message : "the loader gave no reason";
}

// Python opens its modules privately, so until this no plugin could find the API's functions.
void publish_api() {
  static const char inside_this_library = 0;
  Dl_info self{};
  if (!dladdr(&inside_this_library, &self) || !dlopen(self.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL)) {
    fail(Fault::state, "cannot offer the C API to plugins: ", loader_error());
  }
}

}  // namespace

void load_plugin(const std::string& path) {
  struct Loaded {
    std::recursive_mutex mutex;
    std::set<void*> libraries;
  };
  static Loaded& loaded = *new Loaded;
  const LongWork unlocked(kLongWork);
  const std::lock_guard lock(loaded.mutex);
  publish_api();
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!library) fail(Fault::value, "cannot load the plugin: ", loader_error());
  if (loaded.libraries.contains(library)) return;
  const auto initialize = reinterpret_cast<void (*)(tg_status*)>(dlsym(library, "tg_plugin_init"));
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
