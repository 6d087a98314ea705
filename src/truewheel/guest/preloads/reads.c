/* Preloaded into rustc, to tell the compiler cache all that a compile depends on. rustc's own list lacks what macros
 * read, and every file that was looked for in vain.
 *
 * Each entry of the log is a letter and a name: a file was read or looked for (r), or written (w); a folder was
 * listed (d); a variable was read (v); a program was started, or something else happened that cannot be followed (x).
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

/* Without the headers of what is defined here, since those vary with the version of glibc. */
int unsetenv(const char* name);
char* __realpath_chk(const char* path, char* resolved, size_t size);

static int log_file = -1;

static void note(char kind, const char* name) {
  if (log_file < 0 || !name) return;
  struct iovec pieces[] = {{&kind, 1}, {(char*)name, strlen(name) + 1}};
  const int before = errno;
  /* An incomplete log must not pass for a whole one. */
  if (writev(log_file, pieces, 2) != (ssize_t)(1 + pieces[1].iov_len)) _exit(errno == ENOSPC ? ENOSPC : 1);
  errno = before;
}

/* The allocator calls this and `open` as it starts, when dlsym would call the allocator. */
char* getenv(const char* name) {
  note('v', name);
  const size_t length = strlen(name);
  for (char** entry = environ; entry && *entry; ++entry) {
    if (strncmp(*entry, name, length) == 0 && (*entry)[length] == '=') return *entry + length + 1;
  }
  return NULL;
}

int open(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const int mode = va_arg(rest, int);
  va_end(rest);
  note((flags & O_ACCMODE) == O_RDONLY ? 'r' : 'w', path);
  return (int)syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}

int open64(const char* path, int flags, ...) __attribute__((alias("open")));

char* realpath(const char* path, char* resolved) {
  note('r', path);
  return __realpath_chk(path, resolved, PATH_MAX);
}

#define NOTED(result, function, parameters, arguments, kind, name) \
  result function parameters {                                     \
    static result(*real) parameters;                               \
    if (!real) real = dlsym(RTLD_NEXT, #function);                 \
    note(kind, name);                                              \
    return real arguments;                                         \
  }

NOTED(void*, opendir, (const char* path), (path), 'd', path)
NOTED(void*, fopen, (const char* path, const char* mode), (path, mode), strpbrk(mode, "wa+") ? 'w' : 'r', path)
NOTED(int, __xstat64, (int version, const char* path, void* status), (version, path, status), 'r', path)
NOTED(int, __lxstat64, (int version, const char* path, void* status), (version, path, status), 'r', path)
NOTED(int, statx, (int folder, const char* path, int flags, unsigned mask, void* status),
      (folder, path, flags, mask, status), 'r', folder == AT_FDCWD ? path : NULL)
NOTED(int, mkdir, (const char* path, mode_t mode), (path, mode), 'w', path)
NOTED(int, chdir, (const char* path), (path), 'x', path)
NOTED(int, execvp, (const char* name, char* const argv[]), (name, argv), 'x', name)
NOTED(int, posix_spawnp, (pid_t * pid, const char* name, void* actions, void* how, char** argv, char** env),
      (pid, name, actions, how, argv, env), 'x', name)

__attribute__((constructor)) static void start(void) {
  const char* path = getenv("TRUEWHEEL_READS");
  if (path) log_file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
  /* The linker is followed in another way. */
  unsetenv("TRUEWHEEL_READS");
}
