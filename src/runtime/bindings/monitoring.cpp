// Counters and the profiler.
#include "bindings/bindings.h"
#include "core/profiler.h"

namespace tapegrad {
namespace {

py::list wrap_counts() {
  py::list list;
  for (const auto& [name, labels, value] : counts()) list.append(py::make_tuple(name, labels, value));
  return list;
}

py::tuple finish_profile() {
  const Profile profile = stop_profile();
  py::list events;
  for (const auto& [category, name, node, thread, start, duration] : profile.events) {
    events.append(py::make_tuple(category, name, node, thread, start, duration));
  }
  return py::make_tuple(events, profile.dropped);
}

}  // namespace

void bind_monitoring(py::module_& module) {
  py::class_<Counter, std::unique_ptr<Counter, py::nodelete>>(module, "Counter", py::module_local())
      .def("add", &Counter::add)
      .def("value", &Counter::value);
  module.def("counter", counter, py::return_value_policy::reference);
  module.def("counts", wrap_counts);
  module.def("start_profile", start_profile);
  module.def("stop_profile", finish_profile);
}

}  // namespace tapegrad
