#pragma once

#include <string>

namespace tapegrad {

// Opens a shared library and calls its `tg_plugin_init`, unless that has succeeded before. It is never closed.
void load_plugin(const std::string& path);

}  // namespace tapegrad
