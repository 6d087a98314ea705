#include <cuda.h>

int start(void) { return cuInit(0); }
