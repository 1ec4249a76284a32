// For LD_PRELOAD. After guard_heap(1), each aligned or large allocation ends at unreadable pages. What alignment leaves
// over beside it holds a pattern, which free() checks. All else is left to glibc.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { LARGE = 4096, TOO_LARGE = 64 << 20, GUARD = 64 << 10, MOST_LIVE = 4096, FRESH = 0x5A, FREED = 0xA5 };
enum { SPARE_PAGES = 32, SPARES = 32 };
// It lies just before the block. In place of `mark`, a block of glibc's has its size.
typedef struct { unsigned char *start, *end; size_t size; uintptr_t mark; } Header;

void *__libc_malloc(size_t), *__libc_realloc(void *, size_t), *__libc_memalign(size_t, size_t), __libc_free(void *);
static atomic_int on, live;
static unsigned char *_Atomic spare[SPARE_PAGES][SPARES];  // By size, since mapping pages costs more than most calls.

void guard_heap(int wanted) { on = wanted; }

#ifdef __x86_64__
static void name_access(int signum, siginfo_t *info, void *context) {
    int is_write = ((ucontext_t *)context)->uc_mcontext.gregs[REG_ERR] & 2;
    const char *message = is_write ? "guarded heap: invalid write\n" : "guarded heap: invalid read\n";
    if (on && info->si_code == SEGV_ACCERR) (void)!write(2, message, strlen(message));
    raise(signum);
}

__attribute__((constructor)) static void watch(void) {
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = name_access, .sa_flags = SA_SIGINFO | SA_RESETHAND}, NULL);
}
#endif

static Header *header_of(void *block) {
    return block && ((uintptr_t *)block)[-1] == ~(uintptr_t)block ? (Header *)block - 1 : NULL;
}

static unsigned char *take_pages(size_t room) {
    unsigned char *start;
    for (size_t i = 0, pages = room / getpagesize(); pages < SPARE_PAGES && i < SPARES; i++)
        if (spare[pages][i] && (start = atomic_exchange(&spare[pages][i], NULL))) return start;
    start = mmap(NULL, room + 2 * GUARD, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) return NULL;
    if (!mprotect(start + GUARD, room, PROT_READ | PROT_WRITE)) return start + GUARD;
    munmap(start, room + 2 * GUARD);
    return NULL;
}

static void give_pages_back(unsigned char *start, size_t room) {
    size_t pages = room / getpagesize();
    if (pages < SPARE_PAGES) {
        memset(start, FREED, room);
        for (size_t i = 0; i < SPARES; i++)
            if (!(start = atomic_exchange(&spare[pages][i], start))) return;
    }
    munmap(start - GUARD, room + 2 * GUARD);
}

static void *guarded(size_t alignment, size_t size) {
    size_t page = getpagesize();
    if (!on || size >= TOO_LARGE || alignment > page || alignment & (alignment - 1) || live >= MOST_LIVE) return NULL;
    if (alignment < 16) alignment = 16;
    size_t span = (size + alignment - 1) & -alignment, room = (span + sizeof(Header) + page - 1) & -page;
    unsigned char *start = take_pages(room);
    if (!start) return NULL;
    unsigned char *block = start + room - span;
    memset(start, FRESH, room);
    ((Header *)block)[-1] = (Header){start, start + room, size, ~(uintptr_t)block};
    live++;
    return block;
}

static void require_fill(const unsigned char *from, const unsigned char *to) {
    static const char message[] = "guarded heap: invalid write, found by free()\n";
    if (from == to || (*from == FRESH && !memcmp(from, from + 1, to - from - 1))) return;
    (void)!write(2, message, sizeof message - 1);
    abort();
}

void free(void *block) {
    Header *header = header_of(block);
    if (!header) return __libc_free(block);
    require_fill(header->start, (unsigned char *)header);
    require_fill((unsigned char *)block + header->size, header->end);
    give_pages_back(header->start, header->end - header->start);
    live--;
}

void *malloc(size_t size) {
    void *block = size >= LARGE ? guarded(16, size) : NULL;
    return block ? block : __libc_malloc(size);
}

void *realloc(void *block, size_t size) {
    Header *header = header_of(block);
    if (!header) return __libc_realloc(block, size);
    void *moved = malloc(size);
    if (moved) memcpy(moved, block, size < header->size ? size : header->size), free(block);
    return moved;
}

void *memalign(size_t alignment, size_t size) {
    void *block = on ? guarded(alignment, size) : NULL;
    return block ? block : __libc_memalign(alignment, size);
}

void *aligned_alloc(size_t alignment, size_t size) { return memalign(alignment, size); }

int posix_memalign(void **result, size_t alignment, size_t size) {
    if (alignment < sizeof(void *) || alignment & (alignment - 1)) return EINVAL;
    void *block = memalign(alignment, size);
    return block ? (*result = block, 0) : ENOMEM;
}

size_t malloc_usable_size(void *block) {
    static size_t (*next)(void *);
    if (header_of(block)) return header_of(block)->size;
    if (!next) next = (size_t(*)(void *))dlsym(RTLD_NEXT, "malloc_usable_size");
    return next(block);
}
