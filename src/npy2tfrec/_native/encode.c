/* Columns to framed Examples, in the layout of docs/reference/format.md. */
#include "codec.h"

enum { RAW, INTEGER, BYTES, LENGTHS, STRINGS }; /* The first two have one size in every row. */
enum { LENGTH_WIDTH = 5 };

/* One key of the Example, and its values in all rows. */
typedef struct {
    i64 form;
    const u8 *prefix; /* For a value of fixed size, all of its entry before it. Otherwise the key, tagged. */
    i64 prefix_bytes;
    i64 list_tag;
    const u8 *valid; /* Null if every row has a value. */
    const u8 *values;
    i64 item_bytes;
    i64 is_signed;
    i64 value_bytes;    /* The size of a fixed value. For STRINGS, the width of each string's length. */
    const i64 *bounds;  /* Where each row starts among the items. */
    const i64 *offsets; /* For STRINGS: where each string starts in `values`. */
    i64 width;          /* Of the lengths in an entry of varying size. measure_records sets it. */
} Input;

/* Padded to `width` bytes, which every protobuf reader accepts. */
INLINE u8 *put_varint(u8 *to, u64 value, i64 width) {
    for (; width > 1; width--, value >>= 7) *to++ = (u8)(value | 0x80);
    *to++ = (u8)value;
    return to;
}

INLINE u8 *put_length(u8 *to, i64 tag, i64 length, i64 width) {
    *to = (u8)tag;
    return put_varint(to + 1, (u64)length, width);
}

INLINE i64 varying_bytes(const Input *in, i64 row) {
    i64 first = in->bounds[row], stop = in->bounds[row + 1];
    if (in->form == STRINGS) return (stop - first) * (1 + in->value_bytes) + in->offsets[stop] - in->offsets[first];
    return (stop - first) * (in->form == LENGTHS ? LENGTH_WIDTH : in->item_bytes);
}

/* How many lengths an entry of varying size has: its own, its feature's, its list's, and that of a single value. */
INLINE i64 depth(const Input *in) { return in->form == STRINGS ? 3 : 4; }

/* Fills `sizes` with the size of each row's record. */
EXPORT void measure_records(Input *inputs, i64 count, i64 rows, i64 *sizes) {
    i64 always = FRAME_BYTES + 1 + LENGTH_WIDTH;
    for (i64 row = 0; row < rows; row++) sizes[row] = 0;
    for (Input *in = inputs; in < inputs + count; in++) {
        i64 fixed = in->prefix_bytes + in->value_bytes, largest = 0;
        if (in->form >= BYTES) {
            for (i64 row = 0; row < rows; row++) {
                i64 size = varying_bytes(in, row);
                largest = size > largest ? size : largest;
                sizes[row] += !in->valid || in->valid[row] ? size : 0;
            }
            largest += in->prefix_bytes + depth(in);
            for (in->width = 1; in->width < LENGTH_WIDTH && (largest + 3 * in->width) >> 7 * in->width;) in->width++;
            fixed = in->prefix_bytes + depth(in) * (1 + in->width);
        }
        if (!in->valid) always += fixed;
        for (i64 row = 0; in->valid && row < rows; row++) sizes[row] += in->valid[row] ? fixed : 0;
    }
    for (i64 row = 0; row < rows; row++) sizes[row] += always;
}

INLINE u64 integer_at(const Input *in, i64 row) {
    const u8 *at = in->values + row * in->item_bytes;
    switch (in->item_bytes) {
        case 8: return load(at, 8);
        case 4: return in->is_signed ? (u64)(int32_t)load(at, 4) : load(at, 4);
        case 2: return in->is_signed ? (u64)(int16_t)load(at, 2) : load(at, 2);
        default: return in->is_signed ? (u64)(int8_t)*at : in->value_bytes == 1 ? *at != 0 : *at;
    }
}

/* The common case of put_varint, without a loop: each step opens gaps between groups of bits. */
INLINE u8 *put_ten_bytes(u8 *to, u64 value) {
    u64 low = (value & 0x000000000FFFFFFF) | (value & 0x00FFFFFFF0000000) << 4;
    low = (low & 0x00003FFF00003FFF) | (low & 0x0FFFC0000FFFC000) << 2;
    low = (low & 0x007F007F007F007F) | (low & 0x3F803F803F803F80) << 1;
    store(to, low | 0x8080808080808080, 8);
    return put_varint(to + 8, value >> 56, 2);
}

INLINE u8 *put_varying(u8 *to, const Input *in, i64 row) {
    i64 size = varying_bytes(in, row), first = in->bounds[row], stop = in->bounds[row + 1], step = 1 + in->width;
    i64 list = size + (in->form == STRINGS ? 0 : step);
    to = put_length(to, FIRST, in->prefix_bytes + list + 2 * step, in->width);
    to = copy(to, in->prefix, in->prefix_bytes);
    to = put_length(to, SECOND, list + step, in->width);
    to = put_length(to, in->list_tag, list, in->width);
    if (in->form != STRINGS) to = put_length(to, FIRST, size, in->width);
    if (in->form == BYTES) return copy(to, in->values + first * in->item_bytes, size);
    for (i64 item = first; item < stop; item++) {
        if (in->form == LENGTHS) {
            to = put_varint(to, load(in->values + 8 * item, 8), LENGTH_WIDTH);
        } else {
            i64 length = in->offsets[item + 1] - in->offsets[item];
            to = copy(put_length(to, FIRST, length, in->value_bytes), in->values + in->offsets[item], length);
        }
    }
    return to;
}

/* Writes each row's record at its offset, which follows from measure_records. */
EXPORT void encode_records(const Input *inputs, i64 count, i64 rows, const i64 *offsets, u8 *out) {
    for (i64 row = 0; row < rows; row++) {
        u8 *record = out + offsets[row];
        i64 length = offsets[row + 1] - offsets[row] - FRAME_BYTES;
        store(record, (u64)length, 8);
        store(record + 8, masked_crc(record, 8), 4);
        u8 *to = put_length(record + HEADER_BYTES, FIRST, length - 1 - LENGTH_WIDTH, LENGTH_WIDTH);
        for (const Input *in = inputs; in < inputs + count; in++) {
            if (in->valid && !in->valid[row]) continue;
            if (in->form >= BYTES) {
                to = put_varying(to, in, row);
                continue;
            }
            to = copy(to, in->prefix, in->prefix_bytes);
            if (in->form == RAW) to = copy(to, in->values + row * in->value_bytes, in->value_bytes);
            else if (in->value_bytes == 10) to = put_ten_bytes(to, integer_at(in, row));
            else to = put_varint(to, integer_at(in, row), in->value_bytes);
        }
        store(to, masked_crc(record + HEADER_BYTES, length), 4);
    }
}
