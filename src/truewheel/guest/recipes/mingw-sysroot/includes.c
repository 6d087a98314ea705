/* Preloaded into MinGW's compilers, so that they find a header by any name that would do on Windows: with a drive's
 * letter, with backslashes, or with capitals that MinGW's own headers lack, as in <Windows.h>. */
#define _GNU_SOURCE
#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <linux/fcntl.h>
#include <stdarg.h>
#include <string.h>

/* The compiler cache follows this function. Its header would also declare `open`, under another name. */
int openat(int folder, const char* path, int flags, ...);

static int open_plainly(const char* path, int flags, int mode) { return openat(AT_FDCWD, path, flags, mode); }

int open(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const int mode = va_arg(rest, int);
  va_end(rest);
  const int file = open_plainly(path, flags, mode);
  if (file >= 0 || errno != ENOENT || (flags & O_ACCMODE) != O_RDONLY || strlen(path) >= PATH_MAX) return file;

  /* The compiler takes Z:/x for a relative name, and puts a folder before it. */
  const char* drive = strcasestr(path, "z:");
  const int has_drive = drive && (drive == path || drive[-1] == '/') && (drive[2] == '/' || drive[2] == '\\');
  char other[PATH_MAX];
  strcpy(other, has_drive ? drive + 2 : path);
  char* system = strstr(other, "/sysroot/usr/include/");
  for (char* letter = other; *letter; ++letter) {
    if (*letter == '\\') *letter = '/';
    if (system && letter > system) *letter = (char)tolower(*letter);
  }
  return strcmp(other, path) == 0 ? file : open_plainly(other, flags, mode);
}
