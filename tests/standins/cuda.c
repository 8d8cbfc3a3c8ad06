/* A stand-in for libcuda.so.1. It computes nothing.
 *
 * Like the real one, it reads CUDA_VISIBLE_DEVICES once, in cuInit, and fails in a child of a process that called that.
 * With CUDA_STANDIN_SECRETIVE set, loading it is enough to break children, and it does not say so when asked.
 */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { SUCCESS = 0, NOT_INITIALISED = 3, NO_DEVICE = 100, ILLEGAL_ADDRESS = 700 };

static pid_t owner;
static int initialised, has_context, sticky_error;
static char visible[1024];

__attribute__((constructor)) static void on_load(void) {
    if (getenv("CUDA_STANDIN_SECRETIVE")) owner = getpid();
}

static int status(void) { return initialised && owner == getpid() ? SUCCESS : NOT_INITIALISED; }

int cuInit(unsigned flags) {
    if (owner && owner != getpid()) return NOT_INITIALISED;
    if (!initialised) snprintf(visible, sizeof visible, "%s", getenv("CUDA_VISIBLE_DEVICES") ?: "all");
    if (!*visible) return NO_DEVICE;
    owner = getpid();
    initialised = 1;
    return SUCCESS;
}

int cuDeviceGetCount(int *count) { *count = 1; return status(); }
int cuCtxGetCurrent(void **context) { *context = NULL; return status(); }
int cuDevicePrimaryCtxRetain(void **context, int device) { has_context = !status(); return status(); }
int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active) { *active = has_context; return status(); }
int cuCtxSynchronize(void) { return status() ?: sticky_error; }

/* Not CUDA's: these let a test's model break its context, and say which cards it was given. */
void standinFault(void) { sticky_error = ILLEGAL_ADDRESS; }
const char *standinVisibleDevices(void) { return status() ? "" : visible; }
