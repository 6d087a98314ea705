// The CPU devices: one thread each, started on first use and shared by all callers.
#pragma once

#include <functional>

namespace tapegrad {

// Calls `work(i)` on device i, for the first `count`, and waits for all. Throws the error of the first that failed.
void run_on_devices(int count, const std::function<void(int)>& work);

}  // namespace tapegrad
