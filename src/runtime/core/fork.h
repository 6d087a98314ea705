#pragma once

#ifndef _WIN32
#include <pthread.h>
#endif

namespace tapegrad {

// Has `action` run in each child of fork, on the systems that have it.
inline void in_forked_children([[maybe_unused]] void (*action)()) {
#ifndef _WIN32
  pthread_atfork(nullptr, nullptr, action);
#endif
}

}  // namespace tapegrad
