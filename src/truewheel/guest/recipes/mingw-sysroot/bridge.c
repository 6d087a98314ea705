/* What a program of Windows finds as cl.exe, gcc.exe, cargo.exe or git.exe. It has Linux's program of that name run.
 *
 * Wine can wait for such a program, but cannot give it a pipe of Windows. So everything travels in files, which
 * `wrapper/bridge.py` reads and fills. */
#include <stdio.h>
#include <wchar.h>
#include <windows.h>

#define SCRIPT "/usr/lib/truewheel/guest/wrapper/bridge.py"

enum { kRequest, kInput, kOutput, kErrors, kFiles };
static HANDLE files[kFiles];

static void copy(HANDLE from, HANDLE to) {
  char buffer[1 << 14];
  DWORD size, written;
  while (ReadFile(from, buffer, sizeof buffer, &size, NULL) && size) WriteFile(to, buffer, size, &written, NULL);
}

static void put(const wchar_t* text) {
  DWORD written;
  WriteFile(files[kRequest], text, (DWORD)((wcslen(text) + 1) * sizeof *text), &written, NULL);
}

static DWORD WINAPI run(void* stem) {
  int(WINAPI * spawn)(char* const*, int) = (void*)GetProcAddress(GetModuleHandleA("ntdll"), "__wine_unix_spawnvp");
  char* const argv[] = {SCRIPT, stem, NULL};
  return (DWORD)spawn(argv, TRUE);
}

int wmain(int count, wchar_t** arguments) {
  static wchar_t text[1 << 15];
  char stem[64], name[80];
  snprintf(stem, sizeof stem, "/tmp/bridge-%lu", GetCurrentProcessId());
  for (int index = 0; index < kFiles; ++index) {
    snprintf(name, sizeof name, "Z:%s.%d", stem, index);
    files[index] = CreateFileA(name, GENERIC_READ | GENERIC_WRITE, FILE_SHARE_READ | FILE_SHARE_WRITE, NULL,
                               CREATE_ALWAYS, FILE_FLAG_DELETE_ON_CLOSE, NULL);
    if (files[index] == INVALID_HANDLE_VALUE) return fprintf(stderr, "cannot write %s\n", name), 1;
  }

  GetModuleFileNameW(NULL, text, ARRAYSIZE(text));
  put(text);
  GetCurrentDirectoryW(ARRAYSIZE(text), text);
  put(text);
  for (const wchar_t* entry = GetEnvironmentStringsW(); *entry; entry += wcslen(entry) + 1) put(entry);
  put(L"");
  BOOL reads_input = FALSE;
  for (int index = 1; index < count; ++index) {
    put(arguments[index]);
    reads_input |= wcscmp(arguments[index], L"-") == 0 || wcscmp(arguments[index], L"--stdin") == 0;
  }
  /* Any other program's input may be a pipe that never ends. */
  if (reads_input) copy(GetStdHandle(STD_INPUT_HANDLE), files[kInput]);

  HANDLE thread = CreateThread(NULL, 0, run, stem, 0, NULL);
  DWORD state, status = 1;
  do {
    state = WaitForSingleObject(thread, 200);
    copy(files[kOutput], GetStdHandle(STD_OUTPUT_HANDLE));
    copy(files[kErrors], GetStdHandle(STD_ERROR_HANDLE));
  } while (state == WAIT_TIMEOUT);
  GetExitCodeThread(thread, &status);
  return (int)status;
}
