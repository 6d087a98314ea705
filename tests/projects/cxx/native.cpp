#include <Python.h>

#include <iostream>
#include <sstream>
#include <vector>

#include "engine.h"

#ifdef MODERN
#include <future>
#include <regex>
#endif

static void report(std::ostream& out) {
  try {
    fail("no such row");
  } catch (...) {
    out << describe_current_exception() << '|';
  }
  try {
    out << std::vector<int>(2).at(PY_MAJOR_VERSION);
  } catch (const std::out_of_range&) {
    out << "range|";
  }
  std::streambuf* terminal = std::cout.rdbuf(out.rdbuf());
  greet(out);
  std::cout.rdbuf(terminal);

  std::istringstream in("first line\n42");
  std::string line;
  int number = 0;
  std::getline(in, line) >> number;
  volatile __int128 wide = number;
  __int128 top = wide, bottom = wide - 2;
  out << '|' << line << '|' << static_cast<int>(top / bottom + top % bottom);

#ifdef MODERN
  try {
    std::async(std::launch::async, [] { std::rethrow_exception(capture()); }).get();
  } catch (const std::domain_error& error) {
    out << '|' << error.what();
  }
  try {
    read_missing_file();
  } catch (const std::ios_base::failure& error) {
    out << '|' << (error.code() == std::io_errc::stream);
  }
  use_commas_everywhere();
  std::ostringstream grouped;
  grouped << 1234567;
  out << '|' << std::regex_replace(grouped.str(), std::regex("[3-5]+"), "x");
#endif
}

static PyObject* answer(PyObject*, PyObject*) {
  std::ostringstream out;
  report(out);
  return PyUnicode_FromString(out.str().c_str());
}

static PyMethodDef methods[] = {{"answer", answer, METH_NOARGS, nullptr}, {}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_native", nullptr, 0, methods};
PyMODINIT_FUNC PyInit__native() { return PyModuleDef_Init(&definition); }
