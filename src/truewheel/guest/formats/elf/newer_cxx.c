/* Two entry points that new compilers call, in terms of what the oldest libstdc++ has. */

void _ZNSt8ios_base4InitC1Ev(void*);
void _ZNSt8ios_base4InitD1Ev(void*);
void* __cxa_begin_catch(void*);
_Noreturn void _ZSt9terminatev(void);

#ifdef STREAMS
/* <iostream> refers to this, and expects the library to set up std::cout. An old one leaves that to its users. */
void _ZSt21ios_base_library_initv(void) {}

static char streams;
__attribute__((constructor(90))) static void open_streams(void) { _ZNSt8ios_base4InitC1Ev(&streams); }
__attribute__((destructor(90))) static void flush_streams(void) { _ZNSt8ios_base4InitD1Ev(&streams); }
#else
/* For an exception that reaches the end of a noexcept function. */
_Noreturn void __cxa_call_terminate(void* exception) {
  if (exception) __cxa_begin_catch(exception);
  _ZSt9terminatev();
}
#endif
