/* Many small reads of many files. From Python, each call to the system would have to win the GIL back. */
#include "codec.h"

/* The same as POSIX's `struct iovec`. */
typedef struct {
    u8 *at;
    i64 size;
} Piece;

/* The C library's functions, which this library does not link to. */
typedef struct {
    int (*open)(const char *path, int flags, ...);
    i64 (*lseek)(int file, i64 offset, int whence);
    i64 (*pread)(int file, void *out, size_t size, i64 offset);
    i64 (*readv)(int file, const Piece *pieces, int count);
    int (*close)(int file);
    i64 open_flags, seek_start, seek_end;
} System;

enum { MOST_DIVERSIONS = 16 };

/* These two are `Diversion` and `Spans` of _storage/spans.py, which explains their members. */
typedef struct {
    i64 after_bytes, size;
    u8 *rows;
} Diversion;

typedef struct {
    const i64 *files, *offsets, *places;
    u8 *out;
    const u32 *crcs_before;
    u32 *crcs_after;
    const Diversion *diversions;
    i64 diversion_count;
} Spans;

/* Makes one read, from the span `first` on, and returns how many spans that brought whole. Checksums are taken at once,
 * while the bytes are in the processor's cache. */
static i64 read_adjoining(const System *system, int file, const Spans *spans, i64 first, i64 limit) {
    const i64 *places = spans->places;
    i64 shift = spans->offsets[first] - places[first], stop = first + 1;
    while (stop < limit && spans->files[stop] == spans->files[first] && spans->offsets[stop] - places[stop] == shift)
        stop++;
    i64 size = places[stop] - places[first];
    if (system->pread(file, spans->out + places[first], (size_t)size, spans->offsets[first]) != size) return 0;
    if (spans->crcs_after)
        crc32c_spans(spans->out, places + first, stop - first, spans->crcs_before + first, spans->crcs_after + first);
    return stop - first;
}

/* Reads one span that has diversions, and returns whether it came whole. */
static bool read_diverted(const System *system, int file, const Spans *spans, i64 first) {
    Piece pieces[2 * MOST_DIVERSIONS + 1], *next = pieces;
    u8 *kept = spans->out + spans->places[first];
    i64 kept_bytes = spans->places[first + 1] - spans->places[first], size = kept_bytes, at = 0;
    for (const Diversion *part = spans->diversions; part < spans->diversions + spans->diversion_count; part++) {
        *next++ = (Piece){kept + at, part->after_bytes - at};
        *next++ = (Piece){part->rows + first * part->size, part->size};
        at = part->after_bytes;
        size += part->size;
    }
    *next++ = (Piece){kept + at, kept_bytes - at};
    if (system->lseek(file, spans->offsets[first], (int)system->seek_start) < 0) return false;
    if (system->readv(file, pieces, (int)(next - pieces)) != size) return false;
    if (spans->crcs_after) {
        u32 crc = spans->crcs_before[first];
        for (const Piece *piece = pieces; piece < next; piece++) crc = crc32c(piece->at, piece->size, crc);
        spans->crcs_after[first] = crc;
    }
    return true;
}

/* Returns an open file, or -1 if it cannot be opened or has another size than it should. */
static int open_whole(const System *system, const char *path, i64 size) {
    int file = system->open(path, (int)system->open_flags);
    if (file < 0 || system->lseek(file, 0, (int)system->seek_end) == size) return file;
    system->close(file);
    return -1;
}

/* Reads the spans from `first` up to `stop`. Returns the first that did not come whole, or else `stop`. */
EXPORT i64 read_spans(const System *system, const char *const *paths, const i64 *sizes, const Spans *spans, i64 first,
                      i64 stop) {
    while (first < stop) {
        i64 number = spans->files[first];
        int file = open_whole(system, paths[number], sizes[number]);
        if (file < 0) break;
        i64 count = 1;
        while (count && first < stop && spans->files[first] == number) {
            count = read_adjoining(system, file, spans, first, stop);
            first += count;
        }
        system->close(file);
        if (!count) break;
    }
    return first;
}

/* Reads `count` spans that have diversions, in the given `order`, which should keep those of a file together. Returns
 * whether all came whole. */
EXPORT bool read_diverted_spans(const System *system, const char *const *paths, const i64 *sizes, const Spans *spans,
                                const i64 *order, i64 count) {
    const i64 *stop = order + count;
    bool is_whole = true;
    while (is_whole && order < stop) {
        i64 number = spans->files[*order];
        int file = open_whole(system, paths[number], sizes[number]);
        if (file < 0) return false;
        while (is_whole && order < stop && spans->files[*order] == number)
            is_whole = read_diverted(system, file, spans, *order++);
        system->close(file);
    }
    return is_whole;
}
