#include <Python.h>
#include <WinSock2.h>
#include <Windows.h>

#include <cmath>
#include <cstdio>
#include <future>
#include <sstream>
#include <stdexcept>

extern "C" int engine(void), sum(void);

static PyObject* answer(PyObject*, PyObject*) {
  volatile long double two = 2;
  char printed[32];
  std::snprintf(printed, sizeof printed, "%.3Lf", std::sqrt(two));
  std::ostringstream streamed;
  streamed << powl(two, 0.5L) << ' ' << strtold("2.5", nullptr) << ' ' << std::isnan(two);
  try {
    std::async(std::launch::async, [] { throw std::runtime_error(" thrown"); }).get();
  } catch (const std::runtime_error& error) {
    streamed << error.what();
  }
  const int sizes = sizeof(Py_ssize_t) * 100 + sizeof(long double) * 10 + sizeof(long);
  return Py_BuildValue("isssiiii", sizes, printed, streamed.str().c_str(), FOLDER, engine(), sum(), htons(1), '\xff');
}

static PyMethodDef methods[] = {{"answer", answer, METH_NOARGS, nullptr}, {}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_native", nullptr, 0, methods};
PyMODINIT_FUNC PyInit__native() { return PyModuleDef_Init(&module); }
