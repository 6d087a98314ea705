/* Preloaded into GCC, whose compilers spend much of their time in malloc and on page faults. It keeps their small
 * blocks in one list for each size, and maps their pages in bulk. They have a single thread, so nothing is locked.
 * Any other program is left as it is.
 *
 * Huge pages would save more, but cost as much again in a virtual machine that returns free memory to its host.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <malloc.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Compilers run on glibc, whatever they compile for. */
#ifdef __GLIBC__
void* __libc_malloc(size_t size);
void* __libc_calloc(size_t count, size_t size);
void* __libc_realloc(void* block, size_t size);
void __libc_free(void* block);

enum { kStep = 16 << 20, kPool = 128 << 20, kSlab = 16 << 10, kGrain = 16, kLargest = 1024 };

static char* pool;
/* It stays 0 in other programs. */
static size_t pool_size;
static size_t slabs_used;
static unsigned short block_size[kPool / kSlab];
static struct Bin {
  void* freed;
  char* next;
  size_t left;
} bins[kLargest / kGrain + 1];

/* The garbage collector fills whatever it asks for. */
void* mmap(void* place, size_t size, int access, int flags, int file, off_t offset) {
  const int is_plain = !place && access == (PROT_READ | PROT_WRITE) && flags == (MAP_PRIVATE | MAP_ANONYMOUS);
  flags |= pool_size && is_plain && size <= kStep ? MAP_POPULATE : 0;
  return (void*)syscall(SYS_mmap, place, size, (long)access, (long)flags, (long)file, offset);
}

/* 0 for a block of the C library's. */
static size_t size_of(const void* block) {
  const size_t at = (uintptr_t)block - (uintptr_t)pool;
  return at < pool_size ? block_size[at / kSlab] : 0;
}

void* malloc(size_t wanted) {
  if (wanted > kLargest || !wanted) return __libc_malloc(wanted);
  const size_t size = (wanted + kGrain - 1) / kGrain * kGrain;
  struct Bin* bin = &bins[size / kGrain];
  void* block = bin->freed;
  if (block) {
    bin->freed = *(void**)block;
    return block;
  }
  if (bin->left < size) {
    if (slabs_used * kSlab == pool_size) return __libc_malloc(wanted);
    block_size[slabs_used] = (unsigned short)size;
    *bin = (struct Bin){NULL, pool + kSlab * slabs_used++, kSlab};
  }
  bin->left -= size;
  bin->next += size;
  return bin->next - size;
}

void free(void* block) {
  struct Bin* bin = &bins[size_of(block) / kGrain];
  if (bin == bins) {
    __libc_free(block);
  } else {
    *(void**)block = bin->freed;
    bin->freed = block;
  }
}

void* calloc(size_t count, size_t size) {
  if (!pool_size || count > kLargest || size > kLargest || count * size > kLargest) return __libc_calloc(count, size);
  void* block = malloc(count * size);
  return block ? memset(block, 0, count * size) : NULL;
}

void* realloc(void* block, size_t wanted) {
  const size_t size = size_of(block);
  if (!size) return block ? __libc_realloc(block, wanted) : malloc(wanted);
  if (wanted <= size) return block;
  void* larger = malloc(wanted);
  if (!larger) return NULL;
  memcpy(larger, block, size);
  free(block);
  return larger;
}

__attribute__((constructor)) static void start(void) {
  const char* name = program_invocation_short_name;
  if (strcmp(name, "cc1") && strcmp(name, "cc1plus") && strcmp(name, "f951")) return;
  pool = mmap(NULL, kPool, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  pool_size = pool == MAP_FAILED ? 0 : kPool;
  /* The C library's heap then keeps its pages, and need not fault them in again. */
  mallopt(M_TOP_PAD, kStep);
  mallopt(M_MMAP_THRESHOLD, kStep);
  mallopt(M_TRIM_THRESHOLD, 4 * kStep);
}
#endif
