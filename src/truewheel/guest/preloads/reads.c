/* Preloaded into a compiler, to tell the compiler cache all that a call depends on. A compiler's own list lacks what
 * macros and the assembler read, and every file that was looked for in vain.
 *
 * Each entry of the log is a letter and a name: a file was read or looked for (r), or written (w); a folder was
 * listed (d); a variable was read (v); a program was started, or something else happened that cannot be followed (x);
 * a program that was started is being followed (s).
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

static const char* whole(int folder, const char* path) {
  return folder == AT_FDCWD || (path && *path == '/') ? path : NULL;
}

static int open_noted(int folder, const char* path, int flags, int mode) {
  if (whole(folder, path)) {
    note((flags & O_ACCMODE) == O_RDONLY ? 'r' : 'w', path);
  } else if (!(flags & O_DIRECTORY)) {
    note('x', "/");
  }
  return (int)syscall(SYS_openat, folder, path, flags, mode);
}

int open(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const int mode = va_arg(rest, int);
  va_end(rest);
  return open_noted(AT_FDCWD, path, flags, mode);
}

int openat(int folder, const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const int mode = va_arg(rest, int);
  va_end(rest);
  return open_noted(folder, path, flags, mode);
}

int __open_2(const char* path, int flags) { return open_noted(AT_FDCWD, path, flags, 0); }

int open64(const char* path, int flags, ...) __attribute__((alias("open")));
int openat64(int folder, const char* path, int flags, ...) __attribute__((alias("openat")));
int __open64_2(const char* path, int flags) __attribute__((alias("__open_2")));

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

#define OPENS(function) \
  NOTED(void*, function, (const char* path, const char* mode), (path, mode), strpbrk(mode, "wa+") ? 'w' : 'r', path)
#define REOPENS(function)                                                                      \
  NOTED(void*, function, (const char* path, const char* mode, void* file), (path, mode, file), \
        strpbrk(mode, "wa+") ? 'w' : 'r', path)
#define STATS(function) \
  NOTED(int, function, (int version, const char* path, void* status), (version, path, status), 'r', path)
#define STATS_AT(function)                                                                 \
  NOTED(int, function, (int version, int folder, const char* path, void* status, int how), \
        (version, folder, path, status, how), 'r', whole(folder, path))
#define ASKS(function) NOTED(int, function, (const char* path, int how), (path, how), 'r', path)
#define SPAWNS(function)                                                                                   \
  NOTED(int, function, (pid_t * pid, const char* name, void* actions, void* how, char** argv, char** env), \
        (pid, name, actions, how, argv, env), 'x', name)

OPENS(fopen)
OPENS(fopen64)
REOPENS(freopen)
REOPENS(freopen64)
STATS(__xstat)
STATS(__xstat64)
STATS(__lxstat)
STATS(__lxstat64)
STATS_AT(__fxstatat)
STATS_AT(__fxstatat64)
ASKS(access)
ASKS(eaccess)
SPAWNS(posix_spawn)
SPAWNS(posix_spawnp)
NOTED(void*, opendir, (const char* path), (path), 'd', path)
NOTED(int, statx, (int folder, const char* path, int flags, unsigned mask, void* status),
      (folder, path, flags, mask, status), 'r', whole(folder, path))
NOTED(int, faccessat, (int folder, const char* path, int how, int flags), (folder, path, how, flags), 'r',
      whole(folder, path))
NOTED(int, mkdir, (const char* path, mode_t mode), (path, mode), 'w', path)
NOTED(int, rename, (const char* from, const char* to), (from, to), 'w', to)
NOTED(int, link, (const char* from, const char* to), (from, to), 'w', to)
NOTED(int, chdir, (const char* path), (path), 'x', "/")
NOTED(int, execv, (const char* name, char* const argv[]), (name, argv), 'x', name)
NOTED(int, execvp, (const char* name, char* const argv[]), (name, argv), 'x', name)
NOTED(int, execve, (const char* name, char* const argv[], char* const env[]), (name, argv, env), 'x', name)

__attribute__((constructor)) static void start(void) {
  /* The first is for one program, and the second also for those that it starts. */
  const char* own = getenv("TRUEWHEEL_READS");
  const char* path = own ? own : getenv("TRUEWHEEL_ALL_READS");
  if (own) unsetenv("TRUEWHEEL_READS");
  if (!path) return;
  /* Not among the lowest descriptors, which a compiler may take for those of make's job server. */
  const int opened = open(path, O_WRONLY | O_CREAT | O_APPEND, 0644);
  log_file = fcntl(opened, F_DUPFD_CLOEXEC, 200);
  close(opened);
  char program[PATH_MAX] = "";
  if (!own && readlink("/proc/self/exe", program, sizeof program - 1) > 0) note('s', program);
}
