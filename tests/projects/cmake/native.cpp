#include <pybind11/pybind11.h>

#include <stdexcept>

PYBIND11_MODULE(_native, module) {
  module.def("answer", [] { return 7; });
  module.def("fail", [] { throw std::invalid_argument("as asked"); });
  module.attr("probed") = PROBED;
  module.attr("processor") = PROCESSOR;
}
