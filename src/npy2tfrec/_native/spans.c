/* Many small reads of one file. From Python, each would have to win the GIL back. */
#include "codec.h"

typedef i64 (*Pread)(int file, void *out, size_t size, i64 offset);

/* Reads the spans into `out`, end to end, and returns how many came whole before the first that did not. */
EXPORT i64 read_spans(Pread pread, i64 file, const i64 *offsets, const i64 *sizes, i64 count, u8 *out) {
    for (i64 i = 0; i < count; out += sizes[i++])
        if (pread((int)file, out, (size_t)sizes[i], offsets[i]) != sizes[i]) return i;
    return count;
}
