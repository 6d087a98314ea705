// DLPack capsules and the buffer protocol, and what tapes must know of values that cross to Python and back.
#include "bindings/bindings.h"
#include "core/dlpack.h"
#include "core/fingerprint.h"

namespace tapegrad {
namespace {

template <class Managed>
constexpr const char* kFresh = std::is_same_v<Managed, VersionedTensor> ? "dltensor_versioned" : "dltensor";
template <class Managed>
constexpr const char* kUsed = std::is_same_v<Managed, VersionedTensor> ? "used_dltensor_versioned" : "used_dltensor";

template <class Managed>
py::object to_capsule(Managed* managed) {
  PyObject* capsule = PyCapsule_New(managed, kFresh<Managed>, [](PyObject* self) {
    // A consumer renames the capsule when it takes the tensor over.
    if (!PyCapsule_IsValid(self, kFresh<Managed>)) return;
    auto* unused = static_cast<Managed*>(PyCapsule_GetPointer(self, kFresh<Managed>));
    unused->deleter(unused);
  });
  if (capsule) return py::reinterpret_steal<py::object>(capsule);
  managed->deleter(managed);
  throw py::error_already_set();
}

// The last reference may go on any thread, and many producers' deleters touch Python objects.
template <class Managed>
void release_import(void* owner) {
  auto* managed = static_cast<Managed*>(owner);
  if (!managed->deleter || !interpreter_is_alive()) return;
  const HoldGil gil;
  const py::error_scope pending_error;
  managed->deleter(managed);
}

template <class Managed>
Tensor from_capsule(py::handle capsule) {
  if (!PyCapsule_IsValid(capsule.ptr(), kFresh<Managed>)) return {};
  auto* managed = static_cast<Managed*>(PyCapsule_GetPointer(capsule.ptr(), kFresh<Managed>));
  Tensor tensor = import_dlpack(*managed, {managed, release_import<Managed>});
  PyCapsule_SetName(capsule.ptr(), kUsed<Managed>);
  return tensor;
}

py::object request_capsule(py::handle source) {
  if (PyCapsule_CheckExact(source.ptr())) return py::reinterpret_borrow<py::object>(source);
  if (!py::hasattr(source, "__dlpack__")) fail(Fault::type, "from_dlpack: ", type_of(source), " has no __dlpack__");
  try {
    return source.attr("__dlpack__")(py::arg("max_version") = py::make_tuple(1, 0));
  } catch (const py::error_already_set& error) {
    // Producers from before DLPack 1.0 do not know the keyword.
    if (!error.matches(PyExc_TypeError)) throw;
  }
  return source.attr("__dlpack__")();
}

Tensor from_dlpack(py::handle source) {
  if (const Tensor* tensor = as_tensor(source)) return *tensor;
  if (Variable* variable = as_variable(source)) return variable->read();
  const py::object capsule = request_capsule(source);
  if (Tensor tensor = from_capsule<VersionedTensor>(capsule)) return tensor;
  if (Tensor tensor = from_capsule<DLManagedTensor>(capsule)) return tensor;
  fail(Fault::buffer, "from_dlpack: this is not a DLPack capsule, or it has been used already");
}

using Pair = std::pair<int, int>;
constexpr Pair kCpu{kDLCPU, 0};

py::object to_dlpack(const Tensor& tensor, py::handle stream, std::optional<Pair> max_version,
                     std::optional<Pair> device, std::optional<bool> copy) {
  if (!stream.is_none()) fail(Fault::buffer, "a tensor on the CPU has no stream");
  if (device.value_or(kCpu) != kCpu) fail(Fault::buffer, "a tensor can be exported only to the CPU");
  tensor.require_values("export through DLPack");
  note_python_read(tensor);
  if (max_version && max_version->first >= 1) return to_capsule(export_versioned_dlpack(tensor, copy));
  return to_capsule(export_legacy_dlpack(tensor, copy));
}

const char* buffer_format(DType dtype) {
  // NumPy reads "q" as longlong, which is not its int64 where a long has 64 bits.
  constexpr const char* kFormats[] = {"?", "i", sizeof(long) == 8 ? "l" : "q", "f", "d", "Zf", "Zd"};
  return kFormats[static_cast<size_t>(dtype)];
}

uint64_t fingerprint_of(py::handle contiguous) {
  Py_buffer view;
  if (PyObject_GetBuffer(contiguous.ptr(), &view, PyBUF_ANY_CONTIGUOUS) != 0) throw py::error_already_set();
  const std::unique_ptr<Py_buffer, void (*)(Py_buffer*)> held(&view, PyBuffer_Release);
  return fingerprint({static_cast<const std::byte*>(view.buf), static_cast<size_t>(view.len)});
}

// The first Python frame that `test` accepts, among the few innermost.
py::object find_frame(auto&& test) {
  constexpr int kDeepest = 6;
  py::object frame = py::reinterpret_borrow<py::object>(reinterpret_cast<PyObject*>(PyEval_GetFrame()));
  for (int depth = 0; frame && !frame.is_none() && depth < kDeepest; ++depth, frame = frame.attr("f_back")) {
    if (test(frame)) return frame;
  }
  return {};
}

}  // namespace

std::string place_in_python() {
  const py::object frame = find_frame([](py::handle each) {
    return !py::str(each.attr("f_globals").attr("get")("__name__")).attr("startswith")("tapegrad._").cast<bool>();
  });
  if (!frame) return "";
  return py::str("{!r}, line {}").format(frame.attr("f_code").attr("co_filename"), frame.attr("f_lineno"));
}

void note_python_read(const Tensor& tensor, Intent intent) { note_read(tensor, intent, place_in_python); }

Tensor stamped_literal(Tensor literal, py::handle number) {
  const auto has_it = [&](py::handle frame) {
    const py::tuple constants = frame.attr("f_code").attr("co_consts");
    return std::any_of(constants.begin(), constants.end(), [&](py::handle each) { return each.is(number); });
  };
  // A number that stands in the source was not computed at all. Looking for it is slow, and so rarely done.
  const uint64_t now = read_clock.load(std::memory_order_relaxed);
  if (now > 0 && !(has_open_reads() && find_frame(has_it))) literal.set_stamp(now);
  return literal;
}

int get_buffer(const Tensor& tensor, PyObject* owner, Py_buffer* view, int flags) {
  const auto wants = [&](int flag) { return (flags & flag) == flag; };
  tensor.require_values("read as a buffer");
  if (wants(PyBUF_WRITABLE)) fail(Fault::buffer, "a tensor is read-only");

  const size_t rank = tensor.shape().rank();
  auto layout = std::make_unique<Py_ssize_t[]>(2 * rank);
  std::ranges::copy(tensor.shape().dims, layout.get());
  std::ranges::copy(tensor.strides(), layout.get() + rank);
  *view = {};
  view->buf = tensor.data();
  view->len = tensor.spec().bytes();
  view->itemsize = item_size(tensor.dtype());
  view->readonly = 1;
  view->ndim = static_cast<int>(rank);
  view->shape = rank > 0 ? layout.get() : nullptr;
  view->strides = rank > 0 ? layout.get() + rank : nullptr;

  const char order = wants(PyBUF_C_CONTIGUOUS) || !wants(PyBUF_STRIDES) ? 'C'
                     : wants(PyBUF_F_CONTIGUOUS)                        ? 'F'
                     : wants(PyBUF_ANY_CONTIGUOUS)                      ? 'A'
                                                                        : '\0';
  if (order && !PyBuffer_IsContiguous(view, order)) fail(Fault::buffer, "the tensor is not contiguous in that order");
  if (wants(PyBUF_FORMAT)) view->format = const_cast<char*>(buffer_format(tensor.dtype()));
  if (!wants(PyBUF_STRIDES)) view->strides = nullptr;
  if (!wants(PyBUF_ND)) {
    view->ndim = 1;
    view->shape = nullptr;
  }
  view->internal = layout.release();
  view->obj = Py_NewRef(owner);
  return 0;
}

void release_buffer(PyObject*, Py_buffer* view) { delete[] static_cast<Py_ssize_t*>(view->internal); }

void bind_interchange(py::module_& module, py::handle tensor_type) {
  module.def("from_dlpack", from_dlpack);
  module.def("fingerprint", fingerprint_of);
  add_method(tensor_type, "__dlpack__", to_dlpack, py::kw_only(), py::arg("stream") = py::none(),
             py::arg("max_version") = py::none(), py::arg("dl_device") = py::none(), py::arg("copy") = py::none());
  add_method(tensor_type, "__dlpack_device__", [](const Tensor&) { return kCpu; });
}

}  // namespace tapegrad
