/* Finds each row's nearest centroid with a search that gpucoop has exported. */
#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>

#include "search.h"

enum { ROWS = 100000, CENTROIDS = 256, FEATURES = 32 };

static float x[ROWS][FEATURES], centroids[CENTROIDS][FEATURES];
static int32_t labels[ROWS];
static char message[SEARCH_MESSAGE_BYTES] = "a call of the CUDA driver failed";

static void require(int status) {
    if (status != 0) {
        fprintf(stderr, "error %d: %s\n", status, message);
        exit(1);
    }
}

static void *on_device(const void *content, size_t bytes) {
    CUdeviceptr pointer = 0;
    if (bytes > 0) require(cuMemAlloc(&pointer, bytes));
    if (content) require(cuMemcpyHtoD(pointer, content, bytes));
    return (void *)pointer;
}

int main(void) {
    /* Row i lies close to centroid i % CENTROIDS. */
    for (int i = 0; i < ROWS; i++)
        for (int j = 0; j < FEATURES; j++) {
            if (i < CENTROIDS) centroids[i][j] = (float)(rand() % 100);
            x[i][j] = centroids[i % CENTROIDS][j] + (float)rand() / (float)RAND_MAX;
        }

    CUdevice device;
    CUcontext context;
    require(cuInit(0));
    require(cuDeviceGet(&device, 0));
    require(cuDevicePrimaryCtxRetain(&context, device));
    require(cuCtxSetCurrent(context));

    search_sizes_t sizes;
    require(search_sizes(ROWS, FEATURES, CENTROIDS, FEATURES, &sizes, message));
    int32_t *result = on_device(NULL, sizes.result[0] * sizeof *result);
    require(search_run(on_device(x, sizeof x), ROWS, FEATURES,
                       on_device(centroids, sizeof centroids), CENTROIDS, FEATURES, result,
                       on_device(NULL, sizes.workspace_bytes), sizes.workspace_bytes, NULL, message));
    require(search_check(NULL, message));
    require(cuMemcpyDtoH(labels, (CUdeviceptr)result, sizeof labels));

    int right = 0;
    for (int i = 0; i < ROWS; i++) right += labels[i] == i % CENTROIDS;
    printf("%d of %d rows have found their centroid\n", right, ROWS);
    return right != ROWS;
}
