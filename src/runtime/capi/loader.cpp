#include "capi/loader.h"

#include "core/error.h"

#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#define NOGDI
#include <windows.h>
#else
#include <dlfcn.h>
#endif

namespace tapegrad {

#ifdef _WIN32

void* open_library(const std::string& path) {
  std::wstring wide(path.size(), L'\0');
  const int size = static_cast<int>(path.size());
  wide.resize(MultiByteToWideChar(CP_UTF8, 0, path.data(), size, wide.data(), size));
  constexpr DWORD kSearched = LOAD_LIBRARY_SEARCH_DEFAULT_DIRS | LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR;
  void* library = LoadLibraryExW(wide.c_str(), nullptr, kSearched);
  if (!library)
    fail(Fault::value, "cannot load the plugin: ", path, ": Windows error ", std::to_string(GetLastError()));
  return library;
}

void* find_symbol(void* library, const char* name) {
  return reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(library), name));
}

#else

namespace {

std::string loader_error() {
  const char* message = dlerror();
  return message ? message : "the loader gave no reason";
}

}  // namespace

void* open_library(const std::string& path) {
  // Python opens its modules privately, so until this no plugin could find the API's functions.
  static const char inside_this_library = 0;
  Dl_info self{};
  if (!dladdr(&inside_this_library, &self) || !dlopen(self.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL)) {
    fail(Fault::state, "cannot offer the C API to plugins: ", loader_error());
  }
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!library) fail(Fault::value, "cannot load the plugin: ", loader_error());
  return library;
}

void* find_symbol(void* library, const char* name) { return dlsym(library, name); }

#endif

}  // namespace tapegrad
