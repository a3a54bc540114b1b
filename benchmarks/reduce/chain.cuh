// CUB's side of collectives.py: the same chain of dependent reductions, as its manual advises.
#include <cub/block/block_reduce.cuh>
#include <cub/warp/warp_reduce.cuh>

constexpr int THREADS = 256;

struct Fmax {
  template <class T> __device__ T operator()(T a, T b) const { return fmax(a, b); }
};

// CUB knows its own maximum, and turns it into redux.sync for integers.
template <class T> using Largest = std::conditional_t<std::is_integral_v<T>, cuda::maximum<>, Fmax>;

template <bool SUM, class Reduce, class T, int ITEMS>
__device__ T reduce_items(Reduce reduce, T (&items)[ITEMS]) {
  using Operator = std::conditional_t<SUM, cuda::std::plus<>, Largest<T>>;
  T own = cub::ThreadReduce(items, Operator{});
  if constexpr (SUM) return reduce.Sum(own);
  else return reduce.Reduce(own, Operator{});
}

template <bool SUM, bool BROADCAST> struct OverWarp {
  template <class T, int ITEMS> __device__ static T run(T (&items)[ITEMS]) {
    using Reduce = cub::WarpReduce<T>;
    __shared__ typename Reduce::TempStorage scratch[THREADS / 32];
    T total = reduce_items<SUM>(Reduce(scratch[threadIdx.x / 32]), items);
    if constexpr (BROADCAST) return __shfl_sync(~0u, total, 0);
    else return threadIdx.x % 32 == 0 ? total : T(0);
  }
};

template <bool SUM, bool BROADCAST, cub::BlockReduceAlgorithm ALGORITHM> struct OverBlock {
  template <class T, int ITEMS> __device__ static T run(T (&items)[ITEMS]) {
    using Reduce = cub::BlockReduce<T, THREADS, ALGORITHM>;
    __shared__ typename Reduce::TempStorage scratch;
    __shared__ T shared_total;
    T total = reduce_items<SUM>(Reduce(scratch), items);
    if (BROADCAST && threadIdx.x == 0) shared_total = total;
    __syncthreads();  // Frees the scratch for the next round, and publishes the total.
    if constexpr (BROADCAST) return shared_total;
    else return threadIdx.x == 0 ? total : T(0);
  }
};

template <class Over, class T, int ITEMS>
__device__ void chain(const T* x, T* out, int rounds) {
  long thread = (long)blockIdx.x * THREADS + threadIdx.x;
  T own[ITEMS], items[ITEMS], carry = 0;
  for (int i = 0; i < ITEMS; i++) own[i] = x[thread * ITEMS + i];
  for (int round = 0; round < rounds; round++) {
    if constexpr (std::is_integral_v<T>) {
      for (int i = 0; i < ITEMS; i++) items[i] = own[i] ^ (carry & 1023);
    } else {
      for (int i = 0; i < ITEMS; i++) items[i] = fma(carry, T(1.0 / 4096), own[i]);
    }
    carry = Over::run(items);
  }
  out[thread] = carry;
}
