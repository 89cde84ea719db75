// The primitives that are neither dense matmuls nor formulas. Sizes and strides count elements.
// None uses atomics, so each gives the same bits on every run.

// Elementwise functions take (row, column, parameters..., inputs..., outputs...).

__device__ inline void convert_to_bfloat16(unsigned, unsigned, float x, bfloat16& out) {
  out = round_to_bfloat16(x);
}

__device__ inline void scale_to_bfloat16(unsigned, unsigned, float factor, float x, bfloat16& out) {
  out = round_to_bfloat16(factor * x);
}

__device__ inline void copy_strided(unsigned row, unsigned column, const float* source, int row_stride,
                                    int column_stride, float& out) {
  out = source[(offset_t)row * row_stride + (offset_t)column * column_stride];
}

template <typename Source>
__device__ inline void take_rows(unsigned row, unsigned column, const Source* source, int source_stride,
                                 const unsigned* index, const unsigned* start, float& out) {
  out = source[(offset_t)index[*start + row] * source_stride + column];
}

__device__ inline void take_columns(unsigned row, unsigned, const float* matrix, int matrix_stride,
                                    float index, float& out) {
  out = matrix[(offset_t)row * matrix_stride + (unsigned)index];
}

// Block functions take (block, parameters...), and assign work to threads themselves.

// One thread for each element of `out`.
__device__ void sparse_mult(unsigned block, int row_count, int width, const unsigned* starts,
                            const unsigned* columns, const unsigned* value_indices, const float* values,
                            const float* b, int b_stride, float* out, int out_stride, float beta) {
  const offset_t thread = (offset_t)block * THREAD_COUNT + threadIdx.x;
  const offset_t row = thread / width;
  const offset_t column = thread % width;
  if (row >= row_count) return;
  float* target = out + row * out_stride + column;
  float sum = beta == 0 ? 0.0f : beta * *target;
  for (unsigned entry = starts[row]; entry < starts[row + 1]; entry++)
    sum += values[value_indices[entry]] * b[(offset_t)columns[entry] * b_stride + column];
  *target = sum;
}

// One warp for each row of the pattern.
__device__ void sampled_mult(unsigned block, int row_count, int depth, const unsigned* starts,
                             const unsigned* columns, const unsigned* value_indices, float* values,
                             const float* a, int a_stride, const float* b, int b_stride) {
  const offset_t row = ((offset_t)block * THREAD_COUNT + threadIdx.x) / WARP_SIZE;
  if (row >= row_count) return;
  for (unsigned entry = starts[row] + threadIdx.x % WARP_SIZE; entry < starts[row + 1]; entry += WARP_SIZE) {
    const float* b_row = b + (offset_t)columns[entry] * b_stride;
    float sum = 0;
    for (int k = 0; k < depth; k++) sum += a[row * a_stride + k] * b_row[k];
    values[value_indices[entry]] = sum;
  }
}

// A block sums SUMMED_COLUMN_COUNT columns over a band of rows, into that band's row of `out`.
// Adjacent threads read along the contiguous axis. `weights` may be null.
__device__ void sum_rows(unsigned block, int band_height, int row_count, int column_count,
                         const float* matrix, int row_stride, int column_stride, const float* weights,
                         float* out, float alpha, float beta) {
  const int threads_per_column = THREAD_COUNT / SUMMED_COLUMN_COUNT;
  static __shared__ float partial_sums[threads_per_column][SUMMED_COLUMN_COUNT + 1];
  const bool is_row_major = column_stride == 1;
  const int x = is_row_major ? threadIdx.x % SUMMED_COLUMN_COUNT : threadIdx.x / threads_per_column;
  const int y = is_row_major ? threadIdx.x / SUMMED_COLUMN_COUNT : threadIdx.x % threads_per_column;
  const unsigned blocks_per_band = (column_count + SUMMED_COLUMN_COUNT - 1) / SUMMED_COLUMN_COUNT;
  const int band = block / blocks_per_band;
  const int column = block % blocks_per_band * SUMMED_COLUMN_COUNT + x;
  const int end_row = row_count - band * band_height < band_height ? row_count : (band + 1) * band_height;
  float sum = 0;
  if (column < column_count) {
    const float* source = matrix + (offset_t)column * column_stride;
#pragma unroll 8
    for (int row = band * band_height + y; row < end_row; row += threads_per_column)
      sum += source[(offset_t)row * row_stride] * (weights ? weights[row] : 1.0f);
  }
  partial_sums[y][x] = sum;
  __syncthreads();
  if (y == 0 && column < column_count) {
    for (int other = 1; other < threads_per_column; other++) sum += partial_sums[other][x];
    float* target = out + (offset_t)band * column_count + column;
    *target = alpha * sum + (beta == 0 ? 0.0f : beta * *target);
  }
  __syncthreads();  // another sum may follow in this block
}

// A value of a row and its column, for `top_k`.
struct Candidate {
  float value;
  unsigned column;
};

// Returns the candidate with the larger value, or of equal ones the lower column. NaN in `other` loses.
__device__ inline Candidate select_better(Candidate best, Candidate other) {
  const bool is_better = other.value > best.value || (other.value == best.value && other.column < best.column);
  return is_better ? other : best;
}

// Returns the best of the columns that equal this thread's index modulo THREAD_COUNT, or {-inf, 0}.
__device__ inline Candidate scan_thread_columns(const float* row, int column_count, float negative_infinity) {
  Candidate best = {negative_infinity, 0};
#pragma unroll 8
  for (int column = threadIdx.x; column < column_count; column += THREAD_COUNT)
    best = select_better(best, {row[column], (unsigned)column});
  return best;
}

// One block for each row. The row is copied to `remaining`, where excluded and selected columns
// become -inf. Each thread keeps the best of its columns, and for each rank the block reduces those.
// `remaining`, `values` and `indices` are contiguous. NVRTC has no constant for `negative_infinity`.
__device__ void top_k(unsigned block, int column_count, int k, float negative_infinity, const float* matrix,
                      int matrix_stride, const unsigned* excluded_starts, const unsigned* excluded_columns,
                      float* remaining, float* values, unsigned* indices) {
  const int group_count = 16;  // the reduction has two levels: within groups of threads, and over them
  static __shared__ Candidate thread_bests[THREAD_COUNT];
  static __shared__ Candidate group_bests[group_count];
  float* row = remaining + (offset_t)block * column_count;
  for (int column = threadIdx.x; column < column_count; column += THREAD_COUNT)
    row[column] = matrix[(offset_t)block * matrix_stride + column];
  __syncthreads();
  const unsigned end_entry = excluded_starts[block + 1];
  for (unsigned entry = excluded_starts[block] + threadIdx.x; entry < end_entry; entry += THREAD_COUNT)
    row[excluded_columns[entry]] = negative_infinity;
  __syncthreads();

  thread_bests[threadIdx.x] = scan_thread_columns(row, column_count, negative_infinity);
  for (int rank = 0; rank < k; rank++) {
    __syncthreads();  // `thread_bests` is complete, and the previous rank's `group_bests` has been read
    if (threadIdx.x < group_count) {
      Candidate best = thread_bests[threadIdx.x];
      for (int thread = threadIdx.x + group_count; thread < THREAD_COUNT; thread += group_count)
        best = select_better(best, thread_bests[thread]);
      group_bests[threadIdx.x] = best;
    }
    __syncthreads();  // `group_bests` is complete, and `thread_bests` has been read
    Candidate best = group_bests[0];
    for (int group = 1; group < group_count; group++) best = select_better(best, group_bests[group]);
    if (threadIdx.x == best.column % THREAD_COUNT) {
      values[(offset_t)block * k + rank] = best.value;
      indices[(offset_t)block * k + rank] = best.column;
      row[best.column] = negative_infinity;
      thread_bests[threadIdx.x] = scan_thread_columns(row, column_count, negative_infinity);
    }
  }
}

// Tile functions take (tile, values, parameters...), and change whole rows of `values` in place.

// Replaces each group of logits by its probabilities, and sets the sign bit of the sampled one.
// `thread_count` adjacent threads, a power of two up to a warp, share each group.
// `log_sums` and `uniforms` may be null.
__device__ void softmax(const Tile& tile, float* values, const unsigned* bounds, int group_count,
                        int thread_count, float* log_sums, int log_sums_stride, const float* uniforms,
                        int uniforms_stride) {
  const unsigned first_row = tile.first_vector / tile.vectors_per_row;
  const unsigned task_count = (tile.end_vector - tile.first_vector) / tile.vectors_per_row * group_count;
  const unsigned rank = threadIdx.x % thread_count;
  for (unsigned first_task = 0; first_task < task_count; first_task += THREAD_COUNT / thread_count) {
    // A thread with no task still takes part in the shuffles.
    const unsigned task = first_task + threadIdx.x / thread_count;
    const bool has_task = task < task_count;
    const unsigned tile_row = has_task ? task / group_count : 0;
    const unsigned group = task % group_count;
    const offset_t row = first_row + tile_row;
    const float uniform = uniforms ? uniforms[row * uniforms_stride + group] : 0.0f;
    float* logits = values + tile_row * tile.vectors_per_row * VECTOR_WIDTH + bounds[group];
    const int size = has_task ? bounds[group + 1] - bounds[group] : 0;
    const int chunk_size = (size + thread_count - 1) / thread_count;
    const int start = rank * chunk_size;
    const int end = start + chunk_size < size ? start + chunk_size : size;

    float peak = -3.4e38f;
    for (int index = start; index < end; index++) peak = fmaxf(peak, logits[index]);
    for (int distance = 1; distance < thread_count; distance *= 2)
      peak = fmaxf(peak, __shfl_xor_sync(~0u, peak, distance));

    float sum = 0;
    for (int index = start; index < end; index++) sum += logits[index] = expf(logits[index] - peak);
    float cumulative = 0;  // the sum over the chunks of lower ranks
    for (int distance = 1; distance < thread_count; distance *= 2) {
      const float other = __shfl_xor_sync(~0u, sum, distance);
      if (rank & distance) cumulative += other;
      sum += other;
    }

    const float threshold = uniform * sum;
    const float reciprocal = 1.0f / sum;
    int sample = 0;  // the number of cumulative sums that do not exceed the threshold
    for (int index = start; index < end; index++) {
      cumulative += logits[index];
      sample += cumulative <= threshold && index + 1 < size;
      logits[index] = fabsf(logits[index] * reciprocal);
    }
    for (int distance = 1; distance < thread_count; distance *= 2)
      sample += __shfl_xor_sync(~0u, sample, distance);
    if (start <= sample && sample < end) logits[sample] = copysignf(logits[sample], -1.0f);
    if (log_sums && has_task && rank == 0) log_sums[row * log_sums_stride + group] = peak + logf(sum);
  }
}

__device__ inline void read_probability(unsigned, unsigned, float value, float& out) { out = fabsf(value); }

__device__ inline void read_sample(unsigned, unsigned, float value, float& out) {
  out = __float_as_uint(value) >> 31;
}
