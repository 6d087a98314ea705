/* Preloaded into GCC, whose compilers spend an eighth of their time on page faults and in malloc. It gives them huge
 * pages, and keeps their small blocks in one list for each size. They have a single thread, so nothing is locked.
 * Any other program is left as it is.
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

enum { kHugePage = 2 << 20, kHeapStep = 16 << 20, kPool = 128 << 20, kSlab = 16 << 10, kGrain = 16, kLargest = 1024 };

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

static void* map(void* place, size_t size, long access, long flags, long file, off_t offset) {
  return (void*)syscall(SYS_mmap, place, size, access, flags, file, offset);
}

/* `size` is a multiple of the huge page's. */
static char* map_huge(size_t size) {
  char* wide = map(NULL, size + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (wide == MAP_FAILED) return wide;
  const size_t before = -(uintptr_t)wide % kHugePage;
  if (before) munmap(wide, before);
  munmap(wide + before + size, kHugePage - before);
  madvise(wide + before, size, MADV_HUGEPAGE);
  return wide + before;
}

/* The garbage collector takes its memory a huge page's worth at a time. */
void* mmap(void* place, size_t size, int access, int flags, int file, off_t offset) {
  const int is_plain = !place && access == (PROT_READ | PROT_WRITE) && flags == (MAP_PRIVATE | MAP_ANONYMOUS);
  if (pool_size && is_plain && size && size % kHugePage == 0) return map_huge(size);
  return map(place, size, access, flags, file, offset);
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
  if ((pool = map_huge(kPool)) == MAP_FAILED) return;
  pool_size = kPool;
  /* Larger blocks come from the C library's heap, which grows in large steps and seldom shrinks. */
  mallopt(M_TOP_PAD, kHeapStep);
  mallopt(M_MMAP_THRESHOLD, kHeapStep);
  mallopt(M_TRIM_THRESHOLD, 4 * kHeapStep);
  __libc_free(__libc_malloc(kHugePage));
  const uintptr_t end = (uintptr_t)sbrk(0) / kHugePage * kHugePage;
  madvise((void*)(end - kHeapStep), kHeapStep, MADV_HUGEPAGE);
}
#endif
