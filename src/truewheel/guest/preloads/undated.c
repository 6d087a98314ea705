/* Preloaded into nvcc's programs. ptxas writes the date of each source and header into the line tables of device code,
 * and those differ between builds and between sandboxes. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <string.h>
#include <sys/stat.h>

int __xstat(int version, const char* path, struct stat* found) {
  int (*real)(int, const char*, struct stat*) = dlsym(RTLD_NEXT, "__xstat");
  const char* program = program_invocation_short_name;
  int status = real(version, path, found);
  if (status == 0 && (!strcmp(program, "ptxas") || !strcmp(program, "nvlink"))) found->st_mtime = 0;
  return status;
}
