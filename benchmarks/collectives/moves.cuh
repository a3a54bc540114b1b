// CUB's side of moves.py. Only the last tile pays for guards.
#include <cub/block/block_load.cuh>
#include <cub/block/block_store.cuh>

constexpr int THREADS = 256;

template <cub::BlockLoadAlgorithm LOAD, cub::BlockStoreAlgorithm STORE, class T, int ITEMS>
__device__ void move_tiles(const T* __restrict__ x, T* __restrict__ out, long count) {
  using Load = cub::BlockLoad<T, THREADS, ITEMS, LOAD>;
  using Store = cub::BlockStore<T, THREADS, ITEMS, STORE>;
  // With a scratch for each, no barrier has to lie between the two.
  __shared__ typename Load::TempStorage load_scratch;
  __shared__ typename Store::TempStorage store_scratch;
  long start = (long)blockIdx.x * THREADS * ITEMS;
  T items[ITEMS];
  if (count - start >= THREADS * ITEMS) {
    Load(load_scratch).Load(x + start, items);
    for (int i = 0; i < ITEMS; i++) items[i] += T(threadIdx.x);
    Store(store_scratch).Store(out + start, items);
  } else {
    Load(load_scratch).Load(x + start, items, int(count - start), T(0));
    for (int i = 0; i < ITEMS; i++) items[i] += T(threadIdx.x);
    Store(store_scratch).Store(out + start, items, int(count - start));
  }
}
