/* Cropping, resizing, padding and flipping in one pass. Resizing is bilinear with antialiasing, as Pillow's is, or else
 * by nearest neighbour.
 */
#include "codec.h"

/* How one axis of the result is made. The window from `low` to `high` of the `size` old pixels is stretched to
 * `resized` pixels, of which `new_size` are kept from `offset` on. Wherever either step reaches outside, there are
 * zeros. */
typedef struct {
    i64 size;
    double low, high;
    i64 resized, offset, new_size, is_flipped;
} Axis;

INLINE i64 least(i64 a, i64 b) { return a < b ? a : b; }
INLINE i64 most(i64 a, i64 b) { return a > b ? a : b; }
INLINE i64 round_down(double number) { return (i64)number - (number < (double)(i64)number); }
INLINE double step_of(const Axis *axis) { return (axis->high - axis->low) / (double)axis->resized; }

/* Where a new pixel lies in the stretched window. */
INLINE i64 place_of(const Axis *axis, i64 new_pixel) {
    return axis->offset + (axis->is_flipped ? axis->new_size - 1 - new_pixel : new_pixel);
}

/* ---- Nearest neighbour, for items of any type on any number of axes ---- */

/* Fills in the old pixel of each new one, or -1 for padding. */
static void find_nearest(const Axis *axis, i64 *old_pixels) {
    double step = step_of(axis), position = step / 2;
    i64 first = most(0, axis->offset), stop = least(axis->resized, axis->offset + axis->new_size);
    for (i64 pixel = 0; pixel < axis->new_size; pixel++) old_pixels[pixel] = -1;
    /* The steps are added up as Pillow adds them, so that a centre on the edge of two pixels goes to the same one. */
    for (i64 place = 0; place < stop; place++, position += step) {
        i64 old = round_down(axis->low + position), kept = place - axis->offset;
        if (place < first || old < 0 || old >= axis->size) continue;
        old_pixels[axis->is_flipped ? axis->new_size - 1 - kept : kept] = old;
    }
}

INLINE bool is_plain_crop(const Axis *axis) {
    return !axis->is_flipped && step_of(axis) == 1 && axis->low == (double)round_down(axis->low);
}

/* Copies the one run of items that a plain crop keeps. */
static void copy_run(const u8 *from, const Axis *axis, i64 item_bytes, u8 *to) {
    i64 shift = (i64)axis->low + axis->offset;
    i64 first = most(0, most(-axis->offset, -shift));
    i64 stop = least(axis->new_size, least(axis->resized - axis->offset, axis->size - shift));
    if (stop - first < axis->new_size) __builtin_memset(to, 0, (size_t)(axis->new_size * item_bytes));
    if (first < stop) copy(to + first * item_bytes, from + (first + shift) * item_bytes, (stop - first) * item_bytes);
}

INLINE void copy_items(const u8 *from, const i64 *old_pixels, i64 count, size_t item_bytes, u8 *to) {
    for (i64 n = 0; n < count; n++, to += item_bytes) {
        if (old_pixels[n] < 0) __builtin_memset(to, 0, item_bytes);
        else __builtin_memcpy(to, from + (size_t)old_pixels[n] * item_bytes, item_bytes);
    }
}

static void pick_line(const u8 *from, const Axis *axis, const i64 *old_pixels, i64 item_bytes, u8 *to) {
    /* With a size that is a constant, each copy is one or two instructions. */
    if (is_plain_crop(axis)) copy_run(from, axis, item_bytes, to);
    else if (item_bytes == 1) copy_items(from, old_pixels, axis->new_size, 1, to);
    else if (item_bytes == 2) copy_items(from, old_pixels, axis->new_size, 2, to);
    else if (item_bytes == 3) copy_items(from, old_pixels, axis->new_size, 3, to);
    else if (item_bytes == 4) copy_items(from, old_pixels, axis->new_size, 4, to);
    else copy_items(from, old_pixels, axis->new_size, (size_t)item_bytes, to);
}

static i64 old_items(const Axis *axes, i64 count) {
    return count ? axes->size * old_items(axes + 1, count - 1) : 1;
}

static i64 new_items(const Axis *axes, i64 count) {
    return count ? axes->new_size * new_items(axes + 1, count - 1) : 1;
}

static void pick_block(const u8 *from, const Axis *axes, i64 count, const i64 *old_pixels, i64 item_bytes, u8 *to) {
    if (count == 1) {
        pick_line(from, axes, old_pixels, item_bytes, to);
        return;
    }
    i64 old_bytes = old_items(axes + 1, count - 1) * item_bytes;
    i64 new_bytes = new_items(axes + 1, count - 1) * item_bytes;
    const i64 *inner_pixels = old_pixels + axes->new_size;
    for (i64 n = 0; n < axes->new_size; n++, to += new_bytes) {
        if (old_pixels[n] < 0) __builtin_memset(to, 0, (size_t)new_bytes);
        else pick_block(from + old_pixels[n] * old_bytes, axes + 1, count - 1, inner_pixels, item_bytes, to);
    }
}

/* Each of the `rows` has `count` of the `axes`, and its items follow those of the row before. `scratch` has room for an
 * integer for each new pixel on each axis of a row. */
EXPORT void pick_nearest(const u8 *from, const Axis *axes, i64 rows, i64 count, i64 item_bytes, i64 *scratch, u8 *to) {
    for (i64 row = 0; row < rows; row++, axes += count) {
        i64 *old_pixels = scratch;
        for (i64 n = 0; n < count; old_pixels += axes[n++].new_size)
            if (n + 1 < count || !is_plain_crop(axes + n)) find_nearest(axes + n, old_pixels);
        pick_block(from, axes, count, scratch, item_bytes, to);
        from += old_items(axes, count) * item_bytes;
        to += new_items(axes, count) * item_bytes;
    }
}

/* ---- The bilinear filter ---- */

/* The weights of a new pixel. Their triangle reaches one old or one new pixel to each side, whichever is more.
 * The old pixels from `first` to `stop` exist, and `total` counts any padding in the window too. */
typedef struct {
    i64 first, stop;
    double centre, radius, total;
} Triangle;

INLINE double weight_of(const Triangle *triangle, i64 old_pixel) {
    double weight = triangle->radius - __builtin_fabs((double)old_pixel + 0.5 - triangle->centre);
    return weight > 0 ? weight : 0;
}

static Triangle triangle_of(const Axis *axis, i64 new_pixel) {
    i64 place = place_of(axis, new_pixel);
    if (place < 0 || place >= axis->resized) return (Triangle){0};
    double step = step_of(axis);
    Triangle triangle = {.centre = axis->low + ((double)place + 0.5) * step, .radius = step > 1 ? step : 1};
    i64 first = most(round_down(triangle.centre - triangle.radius + 0.5), round_down(axis->low));
    i64 stop = least(round_down(triangle.centre + triangle.radius + 0.5), -round_down(-axis->high));
    for (i64 pixel = first; pixel < stop; pixel++) triangle.total += weight_of(&triangle, pixel);
    if (triangle.total > 0 && most(first, 0) < least(stop, axis->size)) {
        triangle.first = most(first, 0);
        triangle.stop = least(stop, axis->size);
    }
    return triangle;
}

#define DEFINE_BLEND_AXIS(name, Number)                                                                                \
    EXPORT void name(const Number *from, const Axis *axes, i64 rows, i64 count, i64 number, i64 channels,              \
                     Number *to) {                                                                                     \
        for (i64 row = 0; row < rows; row++, axes += count) {                                                          \
            const Axis *axis = axes + number;                                                                          \
            i64 outer = new_items(axes, number), inner = old_items(axis + 1, count - number - 1) * channels;           \
            __builtin_memset(to, 0, (size_t)(outer * axis->new_size * inner) * sizeof(Number));                        \
            for (i64 pixel = 0; pixel < axis->new_size; pixel++) {                                                     \
                Triangle triangle = triangle_of(axis, pixel);                                                          \
                for (i64 old = triangle.first; old < triangle.stop; old++) {                                           \
                    Number weight = (Number)(weight_of(&triangle, old) / triangle.total);                              \
                    if (weight == 0) continue; /* Even 0 times NaN is NaN. */                                          \
                    for (i64 line = 0; line < outer; line++) {                                                         \
                        const Number *values = from + (line * axis->size + old) * inner;                               \
                        Number *sums = to + (line * axis->new_size + pixel) * inner;                                   \
                        for (i64 n = 0; n < inner; n++) sums[n] += weight * values[n];                                 \
                    }                                                                                                  \
                }                                                                                                      \
            }                                                                                                          \
            from += outer * axis->size * inner;                                                                        \
            to += outer * axis->new_size * inner;                                                                      \
        }                                                                                                              \
    }

/* These resample the axis `number` of rows that lie as for `pick_nearest`, and whose earlier axes are done. */
DEFINE_BLEND_AXIS(blend_floats, float)
DEFINE_BLEND_AXIS(blend_doubles, double)

/* ---- The same filter for pixels of 8 bits, 16 values at a time ----
 *
 * A new row is a weighted mean of old rows, which suits vector instructions. So that columns can be treated alike, a
 * few new rows at a time are transposed into a strip that fits the fastest cache.
 */

typedef uint16_t u16;
typedef u16 Lanes __attribute__((vector_size(16)));

/* The taps allow shrinking by 31. With many more, 16-bit sums would be too coarse. */
enum { MOST_TAPS = 64, STRIP_BYTES = 64 };

/* The rows or columns that make a new one. Their weights add up to 0xFFFF, unless there is padding among them. */
typedef struct {
    i64 first, count;
    u16 weights[MOST_TAPS];
} Taps;
_Static_assert(sizeof(Taps) == 144, "Python allocates TAPS_BYTES for each");

static void weigh(const Axis *axis, i64 new_pixel, Taps *taps) {
    Triangle triangle = triangle_of(axis, new_pixel);
    double sum = 0;
    taps->first = triangle.first;
    taps->count = triangle.stop - triangle.first;
    for (i64 tap = 0, given = 0; tap < taps->count; given += taps->weights[tap++]) {
        sum += weight_of(&triangle, triangle.first + tap);
        taps->weights[tap] = (u16)((i64)(sum / triangle.total * 0xFFFF + 0.5) - given);
    }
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
static inline void blend(const u8 *from, i64 stride, const Taps *taps, u8 *to) {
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

#ifdef __x86_64__
typedef u16 WideLanes __attribute__((vector_size(32), aligned(1), may_alias));
typedef short SignedLanes __attribute__((vector_size(32)));

/* The same as `blend`, with vectors twice as wide. */
__attribute__((target("avx2"))) static inline void blend_wide(const u8 *from, i64 stride, const Taps *taps, u8 *to) {
    WideLanes even[2], odd[2];
    even[0] = even[1] = odd[0] = odd[1] = (WideLanes){0} + (u16)(128 + taps->count / 2);
    for (i64 tap = 0; tap < taps->count; tap++, from += stride) {
        SignedLanes weight = (SignedLanes)((WideLanes){0} + taps->weights[tap]);
#pragma GCC unroll 2
        for (int n = 0; n < 2; n++) {
            WideLanes pairs = ((const WideLanes *)from)[n];
            even[n] += (WideLanes)__builtin_ia32_pmulhuw256((SignedLanes)(pairs << 8), weight);
            odd[n] += (WideLanes)__builtin_ia32_pmulhuw256((SignedLanes)(pairs & 0xFF00), weight);
        }
    }
#pragma GCC unroll 2
    for (int n = 0; n < 2; n++) ((WideLanes *)to)[n] = even[n] >> 8 | (odd[n] & 0xFF00);
}
#endif

typedef void Blend(const u8 *from, i64 stride, const Taps *taps, u8 *to);

/* Writes the first `kept` bytes of each of `count` pixels, `step` bytes apart. */
INLINE void scatter(const u8 *from, i64 count, size_t bytes, size_t kept, u8 *to, i64 step) {
#pragma GCC unroll 16
    for (i64 n = 0; n < count; n++) store(to + n * step, load(from + n * (i64)bytes, kept), kept);
}

INLINE void blend_strips(Blend *blend, const u8 *pixels, size_t bytes, size_t channels, const Axis *y, const Axis *x,
                         Taps *across, u8 *out) {
    u8 *strip = (u8 *)(across + x->new_size);
    const i64 lanes = STRIP_BYTES / (i64)bytes, stride = x->size * (i64)bytes, step = x->new_size * (i64)channels;
    i64 first_column = x->size, stop_column = 0;
    u8 mean[STRIP_BYTES];
    Taps down;
    for (i64 column = 0; column < x->new_size; column++) {
        Taps *taps = across + column;
        weigh(x, column, taps);
        if (taps->count) first_column = least(first_column, taps->first);
        stop_column = most(stop_column, taps->first + taps->count);
    }
    for (i64 top = 0; top < y->new_size; top += lanes) {
        i64 rows = least(lanes, y->new_size - top);
        for (i64 row = 0; row < rows; row++) {
            weigh(y, top + row, &down);
            for (i64 next = first_column; next < stop_column; next += lanes) {
                i64 column = least(next, x->size - lanes); /* The last may overlap the one before. */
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

#ifdef __x86_64__
__attribute__((target("avx2"))) static void blend_pixels_wide(const u8 *pixels, i64 is_grey, const Axis *axes,
                                                              Taps *scratch, u8 *out) {
    if (is_grey) blend_strips(blend_wide, pixels, 1, 1, axes, axes + 1, scratch, out);
    else blend_strips(blend_wide, pixels, 4, 3, axes, axes + 1, scratch, out);
}
#endif

/* Grey to grey, or RGB with an unused fourth byte to RGB. The `axes` are the height and the width, and an old row has
 * STRIP_BYTES or more. `scratch` has room for the Taps of each new column, and STRIP_BYTES for each old one. */
EXPORT void blend_pixels(const u8 *pixels, i64 is_grey, const Axis *axes, Taps *scratch, u8 *out) {
#ifdef __x86_64__
    if (instructions >= AVX2) {
        blend_pixels_wide(pixels, is_grey, axes, scratch, out);
        return;
    }
#endif
    if (is_grey) blend_strips(blend, pixels, 1, 1, axes, axes + 1, scratch, out);
    else blend_strips(blend, pixels, 4, 3, axes, axes + 1, scratch, out);
}
