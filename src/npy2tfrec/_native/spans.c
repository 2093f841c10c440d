/* Many small reads of many files. From Python, each call to the system would have to win the GIL back. */
#include "codec.h"

/* The C library's functions, which this library does not link to. */
typedef struct {
    int (*open)(const char *path, int flags, ...);
    i64 (*lseek)(int file, i64 offset, int whence);
    i64 (*pread)(int file, void *out, size_t size, i64 offset);
    int (*close)(int file);
    i64 open_flags, seek_end;
} System;

/* Span i starts at `offsets[i]` in the file `files[i]`, and goes to `out` from `places[i]` to `places[i + 1]`. Returns
 * how many came whole before the first that did not, or whose file has another size than it should. */
EXPORT i64 read_spans(const System *system, const char *const *paths, const i64 *sizes, const i64 *files,
                      const i64 *offsets, const i64 *places, i64 count, u8 *out) {
    for (i64 done = 0, stop; done < count;) {
        i64 number = files[done];
        int file = system->open(paths[number], (int)system->open_flags);
        if (file < 0) return done;
        bool is_whole = system->lseek(file, 0, (int)system->seek_end) == sizes[number];
        while (is_whole && done < count && files[done] == number) {
            i64 shift = offsets[done] - places[done];
            for (stop = done + 1; stop < count && files[stop] == number && offsets[stop] - places[stop] == shift;) stop++;
            i64 size = places[stop] - places[done];
            is_whole = system->pread(file, out + places[done], (size_t)size, offsets[done]) == size;
            if (is_whole) done = stop;
        }
        system->close(file);
        if (!is_whole) return done;
    }
    return count;
}
