#include <Python.h>
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "tiny", NULL, 0, NULL};
PyMODINIT_FUNC PyInit_tiny(void) { return PyModuleDef_Init(&module); }
