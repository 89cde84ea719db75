// Runs a CUDA kernel's threads one after another on the host. Each runs to its end or to a barrier,
// so a thread that reads what a later one writes gets the wrong value.
#include <ucontext.h>

// <math.h> would take most of each build.
extern "C" float expf(float), logf(float), sqrtf(float), sinf(float), fabsf(float);
extern "C" float fmaxf(float, float), copysignf(float, float);
#define __expf expf
#define __fdividef(x, y) ((x) / (y))

static unsigned __float_as_uint(float x) {
  unsigned bits;
  __builtin_memcpy(&bits, &x, sizeof bits);
  return bits;
}

#define __global__
#define __device__
#define __shared__
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __launch_bounds__(threads)

static struct { unsigned x; } blockIdx, threadIdx;
static void** arguments;
static void call();
__attribute__((visibility("hidden"))) __align__(16) float shared_tile[12 * 1024];

static ucontext_t scheduler, fibres[1024];
static char stacks[1024][1 << 14];
static bool is_waiting;

static void __syncthreads() {
  is_waiting = true;
  swapcontext(&fibres[threadIdx.x], &scheduler);
}

// The kernels shuffle only where every thread of the block does.
template <typename Value>
static Value __shfl_xor_sync(unsigned, Value value, unsigned distance) {
  static Value values[1024];
  values[threadIdx.x] = value;
  __syncthreads();
  const Value other = values[threadIdx.x ^ distance];
  __syncthreads();
  return other;
}

static void start_fibre() {
  ucontext_t* own = &fibres[threadIdx.x];
  getcontext(own);
  own->uc_stack = {stacks[threadIdx.x], 0, sizeof stacks[0]};
  own->uc_link = &scheduler;
  makecontext(own, call, 0);
  swapcontext(&scheduler, own);
}

// Returns whether the kernel stayed within `shared_bytes` of dynamic shared memory.
extern "C" int launch(void** values, unsigned blocks, unsigned threads, unsigned shared_bytes) {
  arguments = values;
  const float canary = shared_tile[shared_bytes / sizeof(float)] = -12345.0f;
  for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++) {
    is_waiting = false;
    // If the first thread meets no barrier, neither will the others.
    for (threadIdx.x = 0; threadIdx.x < threads; threadIdx.x++)
      threadIdx.x == 0 || is_waiting ? start_fibre() : call();
    while (is_waiting) {
      is_waiting = false;
      for (threadIdx.x = 0; threadIdx.x < threads; threadIdx.x++)
        swapcontext(&scheduler, &fibres[threadIdx.x]);
    }
  }
  return shared_tile[shared_bytes / sizeof(float)] == canary;
}

