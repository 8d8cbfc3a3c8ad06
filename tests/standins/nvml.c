/* A stand-in for libnvidia-ml.so.1. It is not a card.
 *
 * The file named by STANDIN_CARDS is read on every call, so a test can change it. Its first line is nvmlInit's result.
 * Each further line is a card: UUID, name, total MiB, free MiB. A total of 0 stands for a missing reading.
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { SUCCESS = 0, NOT_SUPPORTED = 3, MAX_CARDS = 8 };

static struct { char uuid[96], name[96]; unsigned long long total, free; } cards[MAX_CARDS];
static unsigned count;

static int read_cards(void) {
    int status = 999;
    FILE *file = fopen(getenv("STANDIN_CARDS"), "r");
    if (fscanf(file, "%d", &status) != 1) abort();
    for (count = 0; count < MAX_CARDS; count++)
        if (fscanf(file, "%95s %95s %llu %llu", cards[count].uuid, cards[count].name, &cards[count].total,
                   &cards[count].free) != 4)
            break;
    fclose(file);
    return status;
}

int nvmlInitWithFlags(unsigned flags) { return read_cards(); }
int nvmlDeviceGetCount_v2(unsigned *out) { int status = read_cards(); *out = count; return status; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, uintptr_t *out) { *out = index + 1; return SUCCESS; }
int nvmlDeviceGetUUID(uintptr_t card, char *out, unsigned size) { snprintf(out, size, "%s", cards[card - 1].uuid); return SUCCESS; }
int nvmlDeviceGetName(uintptr_t card, char *out, unsigned size) { snprintf(out, size, "%s", cards[card - 1].name); return SUCCESS; }
const char *nvmlErrorString(int status) { return "stand-in error"; }

int nvmlDeviceGetMemoryInfo(uintptr_t card, unsigned long long out[3]) {
    if (!cards[card - 1].total) return NOT_SUPPORTED;
    out[0] = cards[card - 1].total << 20;
    out[1] = cards[card - 1].free << 20;
    out[2] = out[0] - out[1];
    return SUCCESS;
}
