// CUB's side of chain.py, with no more barriers than it needs to use its scratch again.
#include <cub/block/block_exchange.cuh>
#include <cub/block/block_scan.cuh>

constexpr int THREADS = 256;

template <bool INCLUSIVE, cub::BlockScanAlgorithm ALGORITHM> struct Sum {
  template <class T, int ITEMS> __device__ static void run(T (&items)[ITEMS], int (&)[ITEMS]) {
    using Scan = cub::BlockScan<T, THREADS, ALGORITHM>;
    __shared__ typename Scan::TempStorage scratch;
    if constexpr (INCLUSIVE) Scan(scratch).InclusiveSum(items, items);
    else Scan(scratch).ExclusiveSum(items, items);
    // In a raking scan, a thread's last read and its next write are both of its own slot.
    if constexpr (ALGORITHM == cub::BLOCK_SCAN_WARP_SCANS) __syncthreads();
  }
};

enum Mode { striped_to_blocked, blocked_to_striped, scatter_to_striped };

template <Mode MODE> struct Reorder {
  template <class T, int ITEMS> __device__ static void run(T (&items)[ITEMS], int (&ranks)[ITEMS]) {
    using Exchange = cub::BlockExchange<T, THREADS, ITEMS>;
    __shared__ typename Exchange::TempStorage scratch;
    if constexpr (MODE == striped_to_blocked) Exchange(scratch).StripedToBlocked(items, items);
    else if constexpr (MODE == blocked_to_striped) Exchange(scratch).BlockedToStriped(items, items);
    else Exchange(scratch).ScatterToStriped(items, items, ranks);
    __syncthreads();
  }
};

template <class Collective, class T, int ITEMS>
__device__ void chain(const T* x, const int* ranks, T* out, int rounds) {
  long first = ((long)blockIdx.x * THREADS + threadIdx.x) * ITEMS;
  T items[ITEMS], own = x[first];
  int places[ITEMS];
  for (int i = 0; i < ITEMS; i++) items[i] = x[first + i];
  for (int i = 0; i < ITEMS; i++) places[i] = ranks[threadIdx.x * ITEMS + i];
  for (int round = 0; round < rounds; round++) {
    if constexpr (std::is_integral_v<T>) {
      for (int i = 0; i < ITEMS; i++) items[i] = own ^ (items[i] & 1023);
    } else {
      for (int i = 0; i < ITEMS; i++) items[i] = fma(items[i], T(1.0 / 4096), own);
    }
    Collective::run(items, places);
  }
  for (int i = 0; i < ITEMS; i++) out[first + i] = items[i];
}
