// The system's loader of shared libraries.
#pragma once

#include <string>

namespace tapegrad {

// Its calls of the C API then reach this runtime. The path is absolute, and in UTF-8 on Windows.
void* open_library(const std::string& path);
// Null if it has none of that name.
void* find_symbol(void* library, const char* name);

}  // namespace tapegrad
