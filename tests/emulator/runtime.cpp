// Runs a kernel on one CPU core, so that its logic can be tested without a GPU.
// Blocks run one after another. A block's threads are fibers that yield at barriers.
// g++'s sanitizer passes route the kernel's loads and stores to on_cpu::access.
// This file is compiled once, and each kernel's library gets its own copy.
#include "cuda_on_cpu.hpp"
#include <link.h>
#include <sys/mman.h>

extern "C" char __ehdr_start[], _end[];  // This library's extent, set by the linker.

// Saves the running fiber and resumes another. swapcontext would make a system call each time.
extern "C" void on_cpu_switch(void** saved_stack, void* resumed_stack);
asm(R"(.pushsection .text
on_cpu_switch:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi); mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret
.popsection)");

namespace on_cpu {
constexpr size_t kStackBytes = 256 * 1024 + 320;  // The odd end spreads the stacks over the cache.
constexpr int kSavedRegisters = 6;

static void *scheduler, (*fiber_body)();
static unsigned n_threads;
static u64 block_started, block_synced, accesses;
static bool in_kernel;
static char error[200], race[200];
alignas(16) static char stacks[1024][kStackBytes];

void report(char (&text)[200], const char* what) {
  snprintf(text, sizeof text, "%s (block %u,%u,%u, thread %u)", what, blockIdx.x, blockIdx.y, blockIdx.z, current);
}
void yield() { on_cpu_switch(&fibers[current].stack, scheduler); }
void fail(const char* what) { report(error, what), yield(); }

bool visible(Write w) {
  if (w.time <= fenced || w.time < block_started) return w.time <= fenced;
  if (w.thread == current || w.time < block_synced) return true;
  return w.thread / warpSize == current / warpSize && w.time < fibers[w.thread].synced && w.time < fibers[current].synced;
}

void access(const void* address, size_t bytes, Access kind) {
  if (!in_kernel) return;
  const char* p = static_cast<const char*>(address);
  if (++accesses > 1 << 28) fail("endless loop; threads cannot wait for each other by spinning");
  const bool dynamic = size_t(p - dynamic_shared) < sizeof dynamic_shared;
  if (!dynamic && p >= __ehdr_start && p < _end) return;  // Stacks, constants and our own state.
  for (Region* r = job.regions; r < job.regions + job.n_regions; ++r) {
    if (p < r->start || p + bytes > r->start + r->bytes) continue;
    for (Write *w = r->last_write + (p - r->start), *end = w + bytes; w < end; ++w)
      if (kind == kWrite) *w = {now, current};
      else if (kind == kRead && !*race && !visible(*w)) report(race, "read of another thread's write with no barrier between");
    return;
  }
  fail(dynamic ? "access past dynamic shared memory" : kind == kRead ? "out-of-bounds read" : "out-of-bounds write");
}

void wait(State barrier, unsigned tag, u64 value) {
  if (barrier != kAtBlockBarrier && !(tag >> lane() & 1)) fail("a lane is missing from its own mask");
  fibers[current].state = barrier, fibers[current].tag = tag, fibers[current].posted = value;
  yield();
}

// Opens the barrier that thread `t` waits at, if every live thread that it names has reached it.
bool release(unsigned t) {
  const State barrier = fibers[t].state;
  if (barrier == kReady || barrier == kDone) return false;
  const bool block = barrier == kAtBlockBarrier;
  const unsigned tag = fibers[t].tag, first = block ? 0 : t & ~31u, last = block ? n_threads : first + 32;
  unsigned members[1024], n = 0, group = 0, votes = 0;
  for (unsigned u = first; u < last && u < n_threads; ++u) {
    if (fibers[u].state == kDone || !(block || tag >> u % 32 & 1)) continue;
    if (fibers[u].state != barrier || fibers[u].tag != tag) return false;
    members[n++] = u, group |= 1u << u % 32, votes += fibers[u].posted != 0;
  }
  ++now;
  if (block) block_synced = now, block_votes = votes;
  while (n--) {
    Fiber& f = fibers[members[n]];
    f.state = kReady, f.group = group, f.delivered = f.posted;
    if (barrier == kAtSyncwarp) f.synced = now;
  }
  return true;
}

void run_fiber() { fiber_body(), fibers[current].state = kDone, yield(); }

void run_block() {
  for (unsigned t = 0; t < n_threads; ++t) {
    // The first switch returns into run_fiber, with the stack aligned as after a call.
    void** entry = reinterpret_cast<void**>(stacks[t] + kStackBytes) - 2;
    *entry = reinterpret_cast<void*>(run_fiber);
    fibers[t].stack = entry - kSavedRegisters, fibers[t].state = kReady;
  }
  block_started = ++now;
  for (bool released = true; std::exchange(released, false);) {
    for (unsigned turn = 0; turn < n_threads && !*error; ++turn) {
      current = job.reverse ? n_threads - 1 - turn : turn;
      if (fibers[current].state != kReady) continue;
      threadIdx = {current % blockDim.x, current / blockDim.x % blockDim.y, current / (blockDim.x * blockDim.y)};
      in_kernel = true, accesses = 0;
      on_cpu_switch(&scheduler, fibers[current].stack);
      in_kernel = false;
    }
    if (*error) return;
    for (unsigned t = 0; t < n_threads; ++t) released |= release(t);
  }
  for (unsigned t = 0; t < n_threads; ++t)
    if (fibers[t].state != kDone) strcpy(error, "threads wait at different barriers or with different masks");
}

Region static_shared() {
  static thread_local char anchor;
  *static_cast<volatile char*>(&anchor) = 0;  // The segment is allocated on first use.
  Region found{};
  dl_iterate_phdr([](dl_phdr_info* library, size_t, void* out) {
    if (library->dlpi_addr != size_t(__ehdr_start)) return 0;
    for (auto* h = library->dlpi_phdr; h < library->dlpi_phdr + library->dlpi_phnum; ++h)
      if (h->p_type == PT_TLS) *static_cast<Region*>(out) = {static_cast<char*>(library->dlpi_tls_data), h->p_memsz};
    return 1;
  }, &found);
  return found;
}

// Returns an error message, or "". The first two regions are left for shared memory.
const char* launch(void (*body)(), Launch& request) {
  job = request, fiber_body = body, *error = *race = 0, request.race = race, fenced = now;
  gridDim = job.grid, blockDim = job.block, n_threads = blockDim.x * blockDim.y * blockDim.z;
  job.regions[0] = static_shared(), job.regions[1] = {dynamic_shared, job.shared_bytes};
  for (Region* r = job.regions; r < job.regions + job.n_regions; ++r)
    r->last_write = static_cast<Write*>(mmap(nullptr, (r->bytes + 1) * sizeof(Write), PROT_READ | PROT_WRITE,
                                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  const u64 blocks = 1ull * gridDim.x * gridDim.y * gridDim.z;
  for (u64 turn = job.first_block; turn < blocks && !*error; ++turn) {
    const u64 b = job.reverse ? blocks - 1 - turn : turn, row = b / gridDim.x;
    blockIdx = {unsigned(b % gridDim.x), unsigned(row % gridDim.y), unsigned(row / gridDim.y)};
    for (Region* r = job.regions; r < job.regions + 2; ++r)  // 0xFF reads as NaN or -1.
      memset(r->start, 0xFF, r->bytes), memset(r->last_write, 0, r->bytes * sizeof(Write));
    run_block();
  }
  for (Region* r = job.regions; r < job.regions + job.n_regions; ++r) munmap(r->last_write, (r->bytes + 1) * sizeof(Write));
  return error;
}
}  // namespace on_cpu

#define ON_CPU_HOOK(name, parameters, ...) extern "C" void name parameters { using namespace on_cpu; __VA_ARGS__; }
#define ON_CPU_ACCESS(suffix, bytes, ...)                                                     \
  ON_CPU_HOOK(__tsan_read##suffix, (void* p, ##__VA_ARGS__), on_cpu::access(p, bytes, kRead)) \
  ON_CPU_HOOK(__tsan_write##suffix, (void* p, ##__VA_ARGS__), on_cpu::access(p, bytes, kWrite))
ON_CPU_ACCESS(1, 1) ON_CPU_ACCESS(2, 2) ON_CPU_ACCESS(4, 4) ON_CPU_ACCESS(8, 8) ON_CPU_ACCESS(16, 16)
ON_CPU_ACCESS(_range, n, long n) ON_CPU_HOOK(__tsan_init, ())
ON_CPU_HOOK(__ubsan_handle_out_of_bounds, (void*, void*), fail("out-of-bounds index into a fixed-size array"))
ON_CPU_HOOK(__ubsan_handle_type_mismatch_v1, (void*, void*), fail("misaligned access"))
ON_CPU_HOOK(__ubsan_handle_shift_out_of_bounds, (void*, void*, void*), fail("shift count out of range"))
ON_CPU_HOOK(__ubsan_handle_divrem_overflow, (void*, void*, void*), fail("integer division by zero"))
ON_CPU_HOOK(__ubsan_handle_float_cast_overflow, (void*, void*), fail("NaN or out-of-range float cast to an integer"))
