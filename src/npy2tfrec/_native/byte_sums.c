/* The range, the sum and the sum of squares of each column of bytes, in one pass. NumPy needs four. */
#include "codec.h"

/* A strip of columns is followed down a run of rows, with its sums in registers. They fit 16 and 32 bits. */
enum { STRIP_COLUMNS = 32, RUN_ROWS = 32 };

/* Each has an item for each column. */
typedef struct {
    u8 *least, *most;
    i64 *totals, *squares;
} ByteSums;

/* Compilers turn these loops into vector instructions where `columns` is a constant. */
INLINE void add_strip(const u8 *from, i64 stride, i64 rows, i64 columns, u8 flip, const ByteSums *sums, i64 first) {
    u8 least[STRIP_COLUMNS], most[STRIP_COLUMNS];
    uint16_t totals[STRIP_COLUMNS] = {0};
    u32 squares[STRIP_COLUMNS] = {0};
    __builtin_memcpy(least, sums->least + first, (size_t)columns);
    __builtin_memcpy(most, sums->most + first, (size_t)columns);
    for (i64 row = 0; row < rows; row++, from += stride) {
        for (i64 n = 0; n < columns; n++) {
            u8 value = from[first + n] ^ flip;
            least[n] = value < least[n] ? value : least[n];
            most[n] = value > most[n] ? value : most[n];
            totals[n] = (uint16_t)(totals[n] + value);
            squares[n] += (uint16_t)(value * value);
        }
    }
    __builtin_memcpy(sums->least + first, least, (size_t)columns);
    __builtin_memcpy(sums->most + first, most, (size_t)columns);
    i64 *restrict all_totals = sums->totals + first, *restrict all_squares = sums->squares + first;
    for (i64 n = 0; n < columns; n++) {
        all_totals[n] += totals[n];
        all_squares[n] += squares[n];
    }
}

INLINE void add_rows(const u8 *table, i64 rows, i64 columns, u8 flip, const ByteSums *sums) {
    for (i64 row = 0; row < rows; row += RUN_ROWS) {
        const u8 *from = table + row * columns;
        i64 run = rows - row < RUN_ROWS ? rows - row : RUN_ROWS, first = 0;
        for (; first + STRIP_COLUMNS <= columns; first += STRIP_COLUMNS)
            add_strip(from, columns, run, STRIP_COLUMNS, flip, sums, first);
        add_strip(from, columns, run, columns % STRIP_COLUMNS, flip, sums, first);
    }
}

#ifdef __x86_64__
__attribute__((target("avx2"))) static void add_rows_wide(const u8 *from, i64 rows, i64 columns, u8 flip,
                                                          const ByteSums *sums) {
    add_rows(from, rows, columns, flip, sums);
}
#endif

/* Adds a table of bytes to `sums`. Each is first XORed with `flip`, which is 128 to make signed bytes unsigned. */
EXPORT void sum_bytes(const u8 *table, i64 rows, i64 columns, i64 flip, const ByteSums *sums) {
#ifdef __x86_64__
    if (instructions >= AVX2) {
        add_rows_wide(table, rows, columns, (u8)flip, sums);
        return;
    }
#endif
    add_rows(table, rows, columns, (u8)flip, sums);
}
