// CUB's side of cases.py. Called without workspace, a function only says how much it needs.
#include <cub/device/device_batched_topk.cuh>
#include <cub/device/device_histogram.cuh>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_run_length_encode.cuh>
#include <cub/device/device_scan.cuh>
#include <cub/device/device_select.cuh>
#include <cub/device/device_topk.cuh>
#include <cuda/iterator>

#define PEER(name, ...) extern "C" int name(void* workspace, size_t& bytes, int count, __VA_ARGS__)
namespace promise = cuda::execution;

#if PART == 0
PEER(scan_int32, const int* x, int* out) {
  return cub::DeviceScan::InclusiveSum(workspace, bytes, x, out, count);
}

PEER(scan_float32, const float* x, float* out) {
  return cub::DeviceScan::InclusiveSum(workspace, bytes, x, out, count);
}

PEER(histogram, const int* x, unsigned* counts) {
  return cub::DeviceHistogram::HistogramEven(workspace, bytes, x, counts, 257, 0, 256, count);
}
#elif PART == 1
PEER(select_flagged, const int* x, const bool* mask, int* out, int* kept) {
  return cub::DeviceSelect::Flagged(workspace, bytes, x, mask, out, kept, count);
}

PEER(runs, const int* x, int* keys, int* lengths, int* found) {
  return cub::DeviceRunLengthEncode::Encode(workspace, bytes, x, keys, lengths, found, count);
}
#elif PART == 2
PEER(sort_keys, const int* keys, int* out) {
  return cub::DeviceRadixSort::SortKeys(workspace, bytes, keys, out, count);
}
#elif PART == 3
PEER(sort_pairs, const int* keys, const int* values, int* out, int* moved) {
  return cub::DeviceRadixSort::SortPairs(workspace, bytes, keys, out, values, moved, count);
}
#elif PART == 4
PEER(top_of_a_row, const float* x, float* best, int* indices) {
  auto none = promise::require(promise::determinism::not_guaranteed, promise::output_ordering::unsorted);
  auto numbers = cuda::make_counting_iterator(0);
  return cub::DeviceTopK::MaxPairs(workspace, bytes, x, best, numbers, indices, count, 1024, none);
}
#elif PART == 5
constexpr int LENGTH = 131072, K = 50;

template <class T> auto rows_of(T* matrix, int length) {
  return cuda::make_strided_iterator(cuda::make_counting_iterator(matrix), length);
}

PEER(top_of_rows, float* x, float* best, int* indices) {
  auto none = promise::require(promise::determinism::not_guaranteed, promise::tie_break::unspecified,
                               promise::output_ordering::unsorted);
  auto numbers = cuda::make_constant_iterator(cuda::make_counting_iterator(0));
  cuda::args::immediate rows{cuda::std::int64_t{count / LENGTH}};
  return cub::DeviceBatchedTopK::MaxPairs(workspace, bytes, rows_of(x, LENGTH), rows_of(best, K), numbers,
                                          rows_of(indices, K), cuda::args::constant<LENGTH>{},
                                          cuda::args::constant<K>{}, rows, cuda::std::execution::env{none});
}
#endif
