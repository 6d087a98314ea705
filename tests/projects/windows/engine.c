__declspec(dllexport) int engine(void) { return 7; }
