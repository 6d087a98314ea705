/* Loaded into each Python of the tests. It writes down the stack of a crash, and lets the crash take its course.
 *
 * A crash is a file in REPORTS: a line with the time and the cause, one with any test of pytest's, and one for each
 * frame. That has a 1 if a signal interrupted it, its offset in its binary, its exported name if any, and the binary's
 * path. The heap may be what is broken, so nothing here allocates. On Linux it also answers SIGURG, which a timeout
 * sends, in the file STACKS. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

enum { kMostFrames = 200, kLongestLine = 1200 };

static void write_line(int file, const char* line) {
  if (write(file, line, strlen(line)) < 0) return;
}

static int begin_report(const char* cause) {
  char line[kLongestLine];
  struct timeval now;
  gettimeofday(&now, NULL);
  snprintf(line, sizeof line, REPORTS "/%d-%ld.crash", (int)getpid(), (long)now.tv_usec);
  const int file = open(line, O_WRONLY | O_CREAT | O_EXCL, 0644);
  snprintf(line, sizeof line, "%ld.%06ld %s\n", (long)now.tv_sec, (long)now.tv_usec, cause);
  write_line(file, line);
  const char* test = getenv("PYTEST_CURRENT_TEST");
  snprintf(line, sizeof line, "test %.1000s\n", test ? test : "");
  write_line(file, line);
  return file;
}

static void write_frame(int file, int is_interrupted, uintptr_t offset, const char* name, const char* binary) {
  char line[kLongestLine];
  snprintf(line, sizeof line, "%d %lx %.300s %.800s\n", is_interrupted, (unsigned long)offset, name ? name : "",
           binary);
  write_line(file, line);
}

#ifdef _WIN32
#include <windows.h>

static LPTOP_LEVEL_EXCEPTION_FILTER earlier_filter;

static void write_stack(const char* cause, const void* fault) {
  void* frames[kMostFrames];
  const int file = begin_report(cause), count = RtlCaptureStackBackTrace(0, kMostFrames, frames, NULL);
  for (int index = 0; index < count; ++index) {
    const DWORD how = GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT;
    HMODULE module = NULL;
    char path[MAX_PATH] = "?";
    if (GetModuleHandleExA(how, frames[index], &module)) GetModuleFileNameA(module, path, sizeof path);
    const int is_fault = frames[index] == fault;
    write_frame(file, is_fault, (uintptr_t)frames[index] - (uintptr_t)module - !is_fault, NULL, path);
  }
  close(file);
}

static LONG WINAPI on_exception(EXCEPTION_POINTERS* exception) {
  char cause[32];
  snprintf(cause, sizeof cause, "exception 0x%lX", (unsigned long)exception->ExceptionRecord->ExceptionCode);
  write_stack(cause, exception->ExceptionRecord->ExceptionAddress);
  return earlier_filter ? earlier_filter(exception) : EXCEPTION_CONTINUE_SEARCH;
}

static void on_signal(int number) {
  write_stack(number == SIGABRT ? "SIGABRT" : number == SIGSEGV ? "SIGSEGV" : "SIGILL", NULL);
  raise(number);
}

__attribute__((constructor)) static void start(void) {
  HMODULE self;
  /* Python frees a library that is no module. */
  GetModuleHandleExA(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN, (void*)&earlier_filter,
                     &self);
  earlier_filter = SetUnhandledExceptionFilter(on_exception);
  signal(SIGABRT, on_signal);
}

#else
#include <dlfcn.h>
#include <errno.h>
#include <unwind.h>

static const struct {
  int number;
  const char* name;
} kSignals[] = {{SIGSEGV, "SIGSEGV"}, {SIGBUS, "SIGBUS"},   {SIGFPE, "SIGFPE"},
                {SIGILL, "SIGILL"},   {SIGABRT, "SIGABRT"}, {SIGTRAP, "SIGTRAP"}};
static struct sigaction earlier[NSIG];

struct walk {
  int file, frames;
};

static _Unwind_Reason_Code on_frame(struct _Unwind_Context* context, void* given) {
  struct walk* walk = given;
  int is_interrupted = 0;
  uintptr_t address = _Unwind_GetIPInfo(context, &is_interrupted);
  /* Any other frame has the address after its call, which may belong to the next line. */
  address -= !is_interrupted;
  Dl_info found = {.dli_fname = "?"};
  if (!dladdr((void*)address, &found)) found = (Dl_info){.dli_fname = "?"};
  write_frame(walk->file, is_interrupted, address - (uintptr_t)found.dli_fbase, found.dli_sname, found.dli_fname);
  return ++walk->frames < kMostFrames ? _URC_NO_REASON : _URC_END_OF_STACK;
}

static void write_stack(const char* cause) {
  struct walk walk = {begin_report(cause), 0};
  _Unwind_Backtrace(on_frame, &walk);
  close(walk.file);
}

static void on_crash(int number) {
  sigaction(number, &earlier[number], NULL);
  for (size_t index = 0; index < sizeof kSignals / sizeof *kSignals; ++index) {
    if (kSignals[index].number == number) write_stack(kSignals[index].name);
  }
  raise(number);
}

/* Python's faulthandler had the signal before. It writes to the errors, which pytest has taken for itself. */
static void on_timeout(int number) {
  const int before = errno, stacks = open(STACKS, O_WRONLY | O_APPEND);
  if (stacks >= 0) {
    const int errors = dup(2);
    dup2(stacks, 2);
    if (earlier[number].sa_handler != SIG_DFL && earlier[number].sa_handler != SIG_IGN)
      earlier[number].sa_handler(number);
    dup2(errors, 2);
    close(errors);
    close(stacks);
    write_stack("timeout");
  }
  errno = before;
}

__attribute__((constructor)) static void start(void) {
  /* For a crash that comes of a full stack. */
  static char spare[1 << 16];
  sigaltstack(&(stack_t){.ss_sp = spare, .ss_size = sizeof spare}, NULL);
  for (size_t index = 0; index < sizeof kSignals / sizeof *kSignals; ++index) {
    const int number = kSignals[index].number;
    sigaction(number, &(struct sigaction){.sa_handler = on_crash, .sa_flags = SA_NODEFER | SA_ONSTACK},
              &earlier[number]);
  }
  sigaction(SIGURG, &(struct sigaction){.sa_handler = on_timeout, .sa_flags = SA_RESTART}, &earlier[SIGURG]);
}
#endif
