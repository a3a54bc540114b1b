/* Times launches on the host: through an exported program, and of its kernel by the driver alone. */
#include <cuda.h>
#include <time.h>

#include "doubled.h"

enum { CALLS = 500, THREADS = 256 };

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

/* Gives the seconds of one call, or a negative number if any has failed. */
double seconds(CUfunction bare, float *x, int64_t length, float *out) {
    void *parameters[] = {&x, &length, &out, &length};
    unsigned blocks = (length + THREADS - 1) / THREADS;
    int failed = cuCtxSynchronize();
    double start = now();
    for (int i = 0; i < CALLS; i++)
        failed |= bare ? (int)cuLaunchKernel(bare, blocks, 1, 1, THREADS, 1, 1, 0, 0, parameters, 0)
                       : doubled_run(x, length, out, NULL, 0, NULL, NULL);
    return failed ? -1 : (now() - start) / CALLS;
}
