// CUB's side of tiles.py, with one barrier a round to use its scratch again.
#include <cub/block/block_adjacent_difference.cuh>
#include <cub/block/block_discontinuity.cuh>
#include <cub/block/block_histogram.cuh>
#include <cub/block/block_merge_sort.cuh>
#include <cub/block/block_radix_rank.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_run_length_decode.cuh>
#include <cub/block/block_topk.cuh>
#include <cub/warp/warp_reduce_batched.cuh>

constexpr int THREADS = 256, TOP = 32;

#define COLLECTIVE(name) \
  template <int ITEMS> __device__ void name(unsigned (&keys)[ITEMS], unsigned (&results)[ITEMS])
#define EACH for (int i = 0; i < ITEMS; i++)

COLLECTIVE(merge_sort) {
  using Sort = cub::BlockMergeSort<unsigned, THREADS, ITEMS>;
  __shared__ typename Sort::TempStorage scratch;
  Sort(scratch).Sort(keys, cuda::std::less<>{});
  __syncthreads();
  EACH results[i] = keys[i];
}

COLLECTIVE(radix_sort) {
  using Sort = cub::BlockRadixSort<unsigned, THREADS, ITEMS>;
  __shared__ typename Sort::TempStorage scratch;
  Sort(scratch).Sort(keys);
  __syncthreads();
  EACH results[i] = keys[i];
}

COLLECTIVE(radix_rank) {
  using Rank = cub::BlockRadixRank<THREADS, 4, false>;
  __shared__ typename Rank::TempStorage scratch;
  int ranks[ITEMS];
  Rank(scratch).RankKeys(keys, ranks, cub::BFEDigitExtractor<unsigned>(0, 4));
  __syncthreads();
  EACH results[i] = ranks[i];
}

COLLECTIVE(topk) {
  using Top = cub::detail::block_topk<unsigned, THREADS, ITEMS>;
  __shared__ typename Top::TempStorage scratch;
  Top(scratch).template max_keys<true>(keys, TOP, THREADS * ITEMS);
  __syncthreads();
  EACH results[i] = keys[i];
}

COLLECTIVE(histogram) {
  using Count = cub::BlockHistogram<unsigned, THREADS, ITEMS, THREADS, cub::BLOCK_HISTO_ATOMIC>;
  __shared__ typename Count::TempStorage scratch;
  __shared__ unsigned counts[THREADS];
  EACH keys[i] >>= 24;
  Count(scratch).Histogram(keys, counts);
  __syncthreads();  // A thread then reads and clears only its own count.
  results[0] = counts[threadIdx.x];
}

COLLECTIVE(run_length_decode) {
  using Decode = cub::BlockRunLengthDecode<unsigned, THREADS, ITEMS, ITEMS>;
  __shared__ typename Decode::TempStorage scratch;
  unsigned lengths[ITEMS], total;
  EACH lengths[i] = 1 + (keys[i] >> 30);
  Decode(scratch, keys, lengths, total).RunLengthDecode(results, 0);
  __syncthreads();
}

COLLECTIVE(adjacent_difference) {
  using Subtract = cub::BlockAdjacentDifference<unsigned, THREADS>;
  __shared__ typename Subtract::TempStorage scratch;
  Subtract(scratch).SubtractLeft(keys, results, cuda::std::minus<>{});
  __syncthreads();
}

COLLECTIVE(discontinuity) {
  using Flag = cub::BlockDiscontinuity<unsigned, THREADS>;
  __shared__ typename Flag::TempStorage scratch;
  EACH keys[i] >>= 31;
  Flag(scratch).FlagHeads(results, keys, cuda::std::not_equal_to<>{});
  __syncthreads();
}

COLLECTIVE(reduce_batched) {
  using Reduce = cub::WarpReduceBatched<unsigned, ITEMS>;
  __shared__ typename Reduce::TempStorage scratch[THREADS / 32];
  results[0] = Reduce(scratch[threadIdx.x / 32]).Sum(keys);
}

template <int ITEMS, void (*collective)(unsigned (&)[ITEMS], unsigned (&)[ITEMS])>
__device__ void chain(const unsigned* x, const unsigned* zero, unsigned* out, int rounds) {
  long first = ((long)blockIdx.x * THREADS + threadIdx.x) * ITEMS;
  unsigned own[ITEMS], keys[ITEMS], results[ITEMS] = {}, mask = *zero;
  EACH own[i] = x[first + i];
  for (int round = 0; round < rounds; round++) {
    EACH keys[i] = (own[i] | results[i] & mask) * (2 * round + 1);
    collective(keys, results);
  }
  EACH out[first + i] = results[i];
}
