#include <Python.h>
#include <yaml.h>

static PyObject* answer(PyObject* self, PyObject* unused) {
  int major, minor, patch;
  yaml_get_version(&major, &minor, &patch);
  return PyUnicode_FromFormat("%s %d.%d", SEEN, major, minor);
}

static PyMethodDef methods[] = {{"answer", answer, METH_NOARGS, NULL}, {NULL, NULL, 0, NULL}};
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "_native", NULL, 0, methods};

PyMODINIT_FUNC PyInit__native(void) { return PyModuleDef_Init(&module); }
