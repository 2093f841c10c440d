/* Bilinear resizing with antialiasing, of 8-bit pixels. It is Pillow's filter, 16 values at a time.
 *
 * A new row is a weighted mean of old rows, which suits vector instructions. So that columns can be treated alike, a
 * few new rows at a time are transposed into a strip that fits the fastest cache.
 */
#include "codec.h"

typedef uint16_t u16;
typedef u16 Lanes __attribute__((vector_size(16)));

/* The taps allow shrinking by 32. With many more, 16-bit sums would be too coarse. */
enum { MOST_TAPS = 64, STRIP_BYTES = 64 };

/* One direction of an image. A JPEG's decoder may shrink it to a size that is no whole number, and round that up.
 * `eighths` is the exact size, in eighths of a pixel. */
typedef struct {
    i64 size, eighths, new_size;
} Axis;

/* The rows or columns that make a new one. Their weights add up to 0xFFFF. */
typedef struct {
    i64 first, count;
    u16 weights[MOST_TAPS];
} Taps;
_Static_assert(sizeof(Taps) == 144, "Python allocates TAPS_BYTES for each");

/* The weights form a triangle, which reaches one old or one new pixel to each side, whichever is more. */
static void weigh(const Axis *axis, i64 new_pixel, Taps *taps) {
    i64 unit = 16 * axis->new_size; /* The size of an old pixel, chosen so that all places are whole numbers. */
    i64 radius = 2 * axis->eighths > unit ? 2 * axis->eighths : unit;
    i64 centre = (2 * new_pixel + 1) * axis->eighths - unit / 2, sums[MOST_TAPS], total = 0, count = 0;
    taps->first = centre < radius ? 0 : (centre - radius) / unit + 1;
    for (i64 pixel = taps->first; pixel < axis->size && pixel * unit < centre + radius; pixel++)
        sums[count++] = total += radius - __builtin_llabs(pixel * unit - centre);
    for (i64 tap = 0, given = 0; tap < count; given += taps->weights[tap++])
        taps->weights[tap] = (u16)(sums[tap] * 0xFFFF / total - given);
    taps->count = count;
}

/* The high 16 bits of each product. */
INLINE Lanes multiply(Lanes a, Lanes b) {
#ifdef __SSE2__
    typedef short Signed __attribute__((vector_size(16)));
    return (Lanes)__builtin_ia32_pmulhuw128((Signed)a, (Signed)b);
#else
    for (int lane = 0; lane < 8; lane++) a[lane] = (u16)((u32)a[lane] * b[lane] >> 16);
    return a;
#endif
}

/* The weighted mean of rows that lie `stride` apart, over STRIP_BYTES of each. Sums have 8 bits of fraction. */
INLINE void blend(const u8 *from, i64 stride, const Taps *taps, u8 *to) {
    Lanes even[STRIP_BYTES / 16], odd[STRIP_BYTES / 16], pairs;
    u16 rounding = (u16)(128 + taps->count / 2); /* It also makes up for each product being rounded down. */
#pragma GCC unroll 4
    for (int n = 0; n < STRIP_BYTES / 16; n++) even[n] = odd[n] = (Lanes){0} + rounding;
    for (i64 tap = 0; tap < taps->count; tap++, from += stride) {
        Lanes weight = (Lanes){0} + taps->weights[tap];
#pragma GCC unroll 4
        for (int n = 0; n < STRIP_BYTES / 16; n++) {
            __builtin_memcpy(&pairs, from + 16 * n, 16);
            even[n] += multiply(pairs << 8, weight);
            odd[n] += multiply(pairs & 0xFF00, weight);
        }
    }
#pragma GCC unroll 4
    for (int n = 0; n < STRIP_BYTES / 16; n++) {
        pairs = even[n] >> 8 | (odd[n] & 0xFF00);
        __builtin_memcpy(to + 16 * n, &pairs, 16);
    }
}

/* Writes the first `kept` bytes of each of `count` pixels, `step` bytes apart. */
INLINE void scatter(const u8 *from, i64 count, size_t bytes, size_t kept, u8 *to, i64 step) {
#pragma GCC unroll 16
    for (i64 n = 0; n < count; n++) store(to + n * step, load(from + n * (i64)bytes, kept), kept);
}

INLINE void resize_pixels(const u8 *pixels, size_t bytes, size_t channels, const Axis *x, const Axis *y, Taps *across,
                          u8 *strip, u8 *out) {
    const i64 lanes = STRIP_BYTES / (i64)bytes, stride = x->size * (i64)bytes, step = x->new_size * (i64)channels;
    u8 mean[STRIP_BYTES];
    Taps down;
    for (i64 column = 0; column < x->new_size; column++) weigh(x, column, across + column);
    for (i64 top = 0; top < y->new_size; top += lanes) {
        i64 rows = y->new_size - top < lanes ? y->new_size - top : lanes;
        for (i64 row = 0; row < rows; row++) {
            weigh(y, top + row, &down);
            for (i64 next = 0; next < x->size; next += lanes) {
                i64 column = next + lanes > x->size ? x->size - lanes : next; /* The last overlaps the one before. */
                blend(pixels + down.first * stride + column * (i64)bytes, stride, &down, mean);
                scatter(mean, lanes, bytes, bytes, strip + column * STRIP_BYTES + row * (i64)bytes, STRIP_BYTES);
            }
        }
        for (i64 column = 0; column < x->new_size; column++) {
            u8 *to = out + top * step + column * (i64)channels;
            blend(strip + across[column].first * STRIP_BYTES, STRIP_BYTES, across + column, mean);
            /* Writing four bytes is quicker than writing three, and the next column overwrites the fourth. */
            if (column + 1 < x->new_size) scatter(mean, rows, bytes, bytes, to, step);
            else scatter(mean, rows, bytes, channels, to, step);
        }
    }
}

/* Grey to grey, or RGB with an unused fourth byte to RGB. A row has STRIP_BYTES or more. `scratch` has room for the Taps
 * of each new column, and STRIP_BYTES for each old one. */
EXPORT void resize(const u8 *pixels, i64 is_grey, i64 width, i64 eighths_wide, i64 new_width, i64 height,
                   i64 eighths_high, i64 new_height, Taps *scratch, u8 *out) {
    Axis x = {width, eighths_wide, new_width}, y = {height, eighths_high, new_height};
    if (is_grey) resize_pixels(pixels, 1, 1, &x, &y, scratch, (u8 *)(scratch + new_width), out);
    else resize_pixels(pixels, 4, 3, &x, &y, scratch, (u8 *)(scratch + new_width), out);
}
