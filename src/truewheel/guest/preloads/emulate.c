/* Preloaded into every program of a cross job, native or emulated. It starts the target's programs under QEMU, as
 * binfmt_misc would if we were root, and makes uname() name the target.
 *
 * The host defines EMULATOR, CPU, MACHINE and ELF_MACHINE, and PRELOAD if the target's loader reads no list of
 * preloads. Callers may be children of vfork(), so nothing here allocates. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

enum { kHeaderSize = 256 };

/* How a program is to be started. Without `pid` it replaces this process. */
struct start {
  pid_t* pid;
  const posix_spawn_file_actions_t* actions;
  const posix_spawnattr_t* attributes;
};

static __typeof__(posix_spawn)* real_spawn;
static __typeof__(posix_spawnp)* real_spawnp;
static __typeof__(execvpe)* real_execvpe;

__attribute__((constructor)) static void find_real_functions(void) {
  real_spawn = dlsym(RTLD_NEXT, "posix_spawn");
  real_spawnp = dlsym(RTLD_NEXT, "posix_spawnp");
  real_execvpe = dlsym(RTLD_NEXT, "execvpe");
#ifdef PRELOAD
  const char* preload = getenv("LD_PRELOAD");
  if (preload && strcmp(preload, PRELOAD) == 0) unsetenv("LD_PRELOAD");
#endif
}

int uname(struct utsname* name) {
  if (syscall(SYS_uname, name) != 0) return -1;
  strcpy(name->machine, MACHINE);
  return 0;
}

static int start_plainly(struct start how, const char* path, char* const argv[], char* const env[]) {
  if (how.pid) return real_spawn(how.pid, path, how.actions, how.attributes, argv, env);
  return (int)syscall(SYS_execve, path, argv, env);
}

/* Reads the start of a file into `header`, and tells whether it is a program for the target. */
static int is_foreign(const char* path, char header[kHeaderSize]) {
  memset(header, 0, kHeaderSize);
  int file = access(path, X_OK) == 0 ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
  if (file < 0) return 0;
  ssize_t size = read(file, header, kHeaderSize - 1);
  close(file);
  Elf64_Ehdr elf;
  memcpy(&elf, header, sizeof elf);
  if (size < (ssize_t)sizeof elf || memcmp(elf.e_ident, ELFMAG, SELFMAG) != 0) return 0;
  return (elf.e_ident[EI_DATA] == ELFDATA2MSB ? __builtin_bswap16(elf.e_machine) : elf.e_machine) == ELF_MACHINE;
}

static size_t count(char* const list[]) {
  size_t length = 0;
  while (list && list[length]) ++length;
  return length;
}

/* `script` and `option` are those of a #! line, or null. */
static int emulate(struct start how, const char* program, const char* option, const char* script, char* const argv[],
                   char* const env[]) {
  const size_t arguments = count(argv), variables = count(env);
  const char *words[arguments + 2 * variables + 12], *kept[variables + 1];
  const char **word = words, **variable = kept;
  *word++ = EMULATOR;
  *word++ = "-cpu";
  *word++ = CPU;
#ifdef PRELOAD
  *word++ = "-E";
  *word++ = "LD_PRELOAD=" PRELOAD;
#endif
  /* The loader's variables are meant for the program, and not for QEMU. */
  for (size_t index = 0; index < variables; ++index) {
    if (strncmp(env[index], "LD_", 3) == 0 && !strchr(env[index], ',')) {
      *word++ = "-E";
      *word++ = env[index];
    } else {
      *variable++ = env[index];
    }
  }
  *word++ = "-0";
  *word++ = script || !arguments ? program : argv[0];
  *word++ = program;
  if (option) *word++ = option;
  if (script) *word++ = script;
  for (size_t index = 1; index < arguments; ++index) *word++ = argv[index];
  *word = *variable = NULL;
  return start_plainly(how, EMULATOR, (char* const*)words, (char* const*)kept);
}

/* Splits a #! line in place, as the kernel does. Returns the interpreter, or null. */
static char* interpreter_of(char* header, char** option) {
  if (strncmp(header, "#!", 2) != 0) return NULL;
  char* end = header + strcspn(header, "\n");
  while (end[-1] == ' ' || end[-1] == '\t') --end;
  *end = '\0';
  char* interpreter = header + 2 + strspn(header + 2, " \t");
  char* gap = interpreter + strcspn(interpreter, " \t");
  *option = *gap ? gap + strspn(gap, " \t") : NULL;
  *gap = '\0';
  return interpreter;
}

/* `searches` is for the functions that look in PATH. */
static int launch(struct start how, int searches, const char* name, char* const argv[], char* const env[]) {
  char found[PATH_MAX], header[kHeaderSize], other[kHeaderSize], *option;
  const char *path = name, *folders = searches && !strchr(name, '/') ? getenv("PATH") : NULL;
  while (folders && path == name) {
    const size_t length = strcspn(folders, ":");
    if (length + strlen(name) + 3 < sizeof found) {
      strcpy(stpcpy(length ? mempcpy(found, folders, length) : stpcpy(found, "."), "/"), name);
      if (access(found, X_OK) == 0) path = found;
    }
    folders = folders[length] ? folders + length + 1 : NULL;
  }
  if (!searches || strchr(path, '/')) {
    if (is_foreign(path, header)) return emulate(how, path, NULL, NULL, argv, env);
    const char* interpreter = interpreter_of(header, &option);
    if (interpreter && is_foreign(interpreter, other)) return emulate(how, interpreter, option, path, argv, env);
  }
  if (!searches) return start_plainly(how, name, argv, env);
  return how.pid ? real_spawnp(how.pid, name, how.actions, how.attributes, argv, env) : real_execvpe(name, argv, env);
}

static const struct start kReplace;

int execve(const char* path, char* const argv[], char* const env[]) { return launch(kReplace, 0, path, argv, env); }
int execv(const char* path, char* const argv[]) { return launch(kReplace, 0, path, argv, environ); }
int execvpe(const char* name, char* const argv[], char* const env[]) { return launch(kReplace, 1, name, argv, env); }
int execvp(const char* name, char* const argv[]) { return launch(kReplace, 1, name, argv, environ); }

int posix_spawn(pid_t* pid, const char* path, const posix_spawn_file_actions_t* actions,
                const posix_spawnattr_t* attributes, char* const argv[], char* const env[]) {
  pid_t unwanted;
  return launch((struct start){pid ? pid : &unwanted, actions, attributes}, 0, path, argv, env);
}

int posix_spawnp(pid_t* pid, const char* name, const posix_spawn_file_actions_t* actions,
                 const posix_spawnattr_t* attributes, char* const argv[], char* const env[]) {
  pid_t unwanted;
  return launch((struct start){pid ? pid : &unwanted, actions, attributes}, 1, name, argv, env);
}

static int launch_listed(int searches, int has_env, const char* name, const char* first, va_list rest) {
  va_list counting;
  va_copy(counting, rest);
  size_t length = 1;
  while (va_arg(counting, char*)) ++length;
  va_end(counting);
  char* argv[length + 1];
  argv[0] = (char*)first;
  for (size_t index = 1; index <= length; ++index) argv[index] = va_arg(rest, char*);
  return launch(kReplace, searches, name, argv, has_env ? va_arg(rest, char**) : environ);
}

#define LISTED(function, searches, has_env)                                 \
  int function(const char* name, const char* first, ...) {                  \
    va_list rest;                                                           \
    va_start(rest, first);                                                  \
    const int result = launch_listed(searches, has_env, name, first, rest); \
    va_end(rest);                                                           \
    return result;                                                          \
  }

LISTED(execl, 0, 0)
LISTED(execlp, 1, 0)
LISTED(execle, 0, 1)
