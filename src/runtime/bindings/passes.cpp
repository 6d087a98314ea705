// Passes that are written in Python.
#include <thread>

#include "bindings/bindings.h"
#include "core/passes/editor.h"

namespace tapegrad {
namespace {

// Python may keep this, or hand it to another thread; the editor is only for the pass's own call.
struct EditorHandle {
  std::atomic<Editor*> editor;
  const std::thread::id thread = std::this_thread::get_id();

  Editor& get() const {
    if (thread != std::this_thread::get_id() || !editor) {
      fail(Fault::state, "a graph can be edited only while its pass runs, and on that thread");
    }
    return *editor;
  }
};

void register_python_pass(const std::string& name, py::object function) {
  register_pass(name, [function = share(function)](Editor& editor) {
    const HoldGil gil;
    const auto handle = std::make_shared<EditorHandle>(&editor);
    const auto expire = [](EditorHandle* expiring) { expiring->editor = nullptr; };
    const std::unique_ptr<EditorHandle, decltype(expire)> lent(handle.get());
    call_python(function.get(), handle);
  });
}

}  // namespace

void bind_passes(py::module_& module) {
  using Self = const EditorHandle&;
  py::class_<EditorHandle, std::shared_ptr<EditorHandle>>(module, "Editor", py::module_local())
      .def("name", [](Self self) { return self.get().name(); })
      .def("inputs", [](Self self) { return wrap_values(self.get().graph().inputs); })
      .def("outputs", [](Self self) { return wrap_values(self.get().graph().outputs); })
      .def("nodes", [](Self self) { return self.get().nodes(); })
      .def("node", [](Self self, size_t index) { return describe_node(self.get().graph(), self.get().node(index)); })
      .def("tensor", [](Self self, size_t value) { return self.get().graph().tensor(static_cast<int>(value)); })
      .def("producer", [](Self self, const Tensor& x) { return self.get().producer(self.get().value_of(x)); })
      .def("consumers", [](Self self, const Tensor& x) { return self.get().consumers(self.get().value_of(x)); })
      .def("constant", [](Self self, const Tensor& x) { return self.get().constant(self.get().value_of(x)); })
      .def("replace", [](Self self, py::handle x, py::handle y) { self.get().replace(to_tensor(x), to_tensor(y)); })
      .def("remove", [](Self self, size_t index) { self.get().remove(index); })
      .def("set_inputs", [](Self self, py::handle values) { self.get().set_inputs(to_tensors(values)); })
      .def("set_outputs", [](Self self, py::handle values) { self.get().set_outputs(to_tensors(values)); });
  module.def("register_pass", register_python_pass);
  module.def("pass_names", pass_names);
}

}  // namespace tapegrad
