// Types and helpers for every kernel. Each block has THREAD_COUNT threads.

typedef long long offset_t;
typedef unsigned short bfloat16;

// The functions that a traced formula calls. Their names are shared with the CPU backend.
#define real(x) ((float)(x))
#define word(x) ((unsigned)(x))
__device__ inline float exponential(float x) { return expf(x); }
__device__ inline float logarithm(float x) { return logf(x); }
__device__ inline float square_root(float x) { return sqrtf(x); }
__device__ inline float sine(float x) { return sinf(x); }
__device__ inline float maximum(float x, float lower_bound) { return x < lower_bound ? lower_bound : x; }
__device__ inline float greater(float x, float y) { return x > y ? 1.0f : 0.0f; }
__device__ inline float or_else(float x, float other) { return x != x ? other : x; }
__device__ inline float to_float(unsigned x) { return (float)x; }
__device__ inline unsigned to_word(float x) { return (unsigned)x; }

// Uses the hardware's approximate exponential and reciprocal: a relative error of about 1e-6.
__device__ inline float approximate_sigmoid(float x) { return __fdividef(1.0f, 1.0f + __expf(-x)); }

// A uniform sample in [0, 1) from Philox-4x32 with 10 rounds (Salmon et al., 2011). One call of the
// cipher serves four adjacent columns, and the compiler merges the calls of one thread.
// `index` distinguishes several samples for one element.
__device__ inline float philox_uniform(unsigned stream, unsigned step, unsigned row, unsigned column,
                                       unsigned index) {
  unsigned words[4] = {column / 4, row, index, 0};
#pragma unroll
  for (unsigned round = 0; round < 10; round++) {
    const unsigned long long first = 0xD2511F53ull * words[0];
    const unsigned long long second = 0xCD9E8D57ull * words[2];
    words[0] = (unsigned)(second >> 32) ^ words[1] ^ (stream + round * 0x9E3779B9u);
    words[1] = (unsigned)second;
    words[2] = (unsigned)(first >> 32) ^ words[3] ^ (step + round * 0xBB67AE85u);
    words[3] = (unsigned)first;
  }
  return (float)(words[column % 4] >> 8) * (1.0f / (1 << 24));
}

// Rounds to the nearest bfloat16, with ties to even. A NaN stays NaN.
__device__ inline bfloat16 round_to_bfloat16(float x) {
#if __CUDA_ARCH__ >= 800
  bfloat16 rounded;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(rounded) : "f"(x));
  return rounded;
#else
  const unsigned bits = __float_as_uint(x);
  return x != x ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
#endif
}

// Adjacent elements of one row, which one thread loads, computes and stores together.
template <typename Element>
struct alignas(VECTOR_WIDTH * sizeof(Element)) Vector {
  Element lanes[VECTOR_WIDTH];
};

// Whether one instruction can access the `count` elements at `address`.
template <typename Element>
__device__ inline bool is_full_vector(const Element* address, unsigned count) {
  return count >= VECTOR_WIDTH && (unsigned long long)address % sizeof(Vector<Element>) == 0;
}

// Lanes from `count` on are zero.
template <typename Element>
__device__ inline Vector<Element> load_vector(const Element* address, unsigned count) {
  if (is_full_vector(address, count)) return *(const Vector<Element>*)address;
  Vector<Element> vector;
#pragma unroll
  for (unsigned lane = 0; lane < VECTOR_WIDTH; lane++) vector.lanes[lane] = lane < count ? address[lane] : 0;
  return vector;
}

template <typename Element>
__device__ inline void store_vector(Element* address, unsigned count, const Vector<Element>& vector) {
  if (is_full_vector(address, count)) {
    *(Vector<Element>*)address = vector;
    return;
  }
#pragma unroll
  for (unsigned lane = 0; lane < VECTOR_WIDTH; lane++)
    if (lane < count) address[lane] = vector.lanes[lane];
}

// The part of a matrix that one block computes: a range of its vectors, in row-major order.
struct Tile {
  unsigned column_count, vectors_per_row, first_vector, end_vector;

  __device__ Tile(unsigned block, unsigned row_count, unsigned columns, unsigned vectors_per_block) {
    column_count = columns;
    vectors_per_row = (columns + VECTOR_WIDTH - 1) / VECTOR_WIDTH;
    first_vector = block * vectors_per_block;
    const unsigned remaining = row_count * vectors_per_row - first_vector;
    end_vector = first_vector + (remaining < vectors_per_block ? remaining : vectors_per_block);
  }
};

extern __shared__ __align__(16) float shared_tile[];
