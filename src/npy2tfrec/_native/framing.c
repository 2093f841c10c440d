/* CRC32C, and finding the records in a TFRecord's bytes. */
#include "codec.h"

#if defined(__SSE4_2__)
#define crc_of_byte __builtin_ia32_crc32qi
#define crc_of_word (u32) __builtin_ia32_crc32di
#elif defined(__ARM_FEATURE_CRC32)
#include <arm_acle.h>
#define crc_of_byte __crc32cb
#define crc_of_word __crc32cd
#else
INLINE u32 crc_of_byte(u32 crc, u8 byte) {
    crc ^= byte;
    for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (0x82F63B78u & (0u - (crc & 1)));
    return crc;
}

INLINE u32 crc_of_word(u32 crc, u64 word) {
    for (int shift = 0; shift < 64; shift += 8) crc = crc_of_byte(crc, (u8)(word >> shift));
    return crc;
}
#endif

/* What `crc` becomes after n zero bytes. `factor` is x^(8n - 33) modulo the CRC's polynomial. */
INLINE u32 after_zeros(u32 crc, u32 factor) {
    u64 product = 0;
#pragma GCC unroll 32
    for (int bit = 0; bit < 32; bit++) product ^= factor >> bit & 1 ? (u64)crc << bit : 0;
    return crc_of_word(0, product);
}

/* The instruction takes three cycles and can start in each, so three stripes go side by side and are then joined. */
INLINE u32 three_stripes(u32 first, const u8 *data, i64 stripe, u32 factor) {
    u32 second = 0, third = 0;
    for (const u8 *at = data; at < data + stripe; at += 8) {
        first = crc_of_word(first, load(at, 8));
        second = crc_of_word(second, load(at + stripe, 8));
        third = crc_of_word(third, load(at + 2 * stripe, 8));
    }
    return after_zeros(after_zeros(first, factor) ^ second, factor) ^ third;
}

EXPORT u32 crc32c(const u8 *data, i64 size, u32 crc) {
    crc = ~crc;
    for (; size >= 3 * 4096; data += 3 * 4096, size -= 3 * 4096) crc = three_stripes(crc, data, 4096, 0x82F89C77u);
    for (; size >= 3 * 128; data += 3 * 128, size -= 3 * 128) crc = three_stripes(crc, data, 128, 0x0D3B6092u);
    for (; size >= 8; data += 8, size -= 8) crc = crc_of_word(crc, load(data, 8));
    for (; size > 0; data++, size--) crc = crc_of_byte(crc, *data);
    return ~crc;
}

/* Continues `before[i]` over each span, into `after[i]`. The arrays may overlap, to chain the spans. */
EXPORT void crc32c_spans(const u8 *data, const i64 *bounds, i64 count, const u32 *before, u32 *after) {
    for (i64 i = 0; i < count; i++) after[i] = crc32c(data + bounds[i], bounds[i + 1] - bounds[i], before[i]);
}

enum { INCOMPLETE, BAD_LENGTH, BAD_PAYLOAD };

/* Finds the whole records at the start of `data`, `room` at most, and returns their number. `offsets` gets where each
 * starts and where the last ends. `stop` gets the reason why the next is not among them. */
EXPORT i64 find_records(const u8 *data, i64 size, i64 check, i64 *offsets, i64 room, i64 *stop) {
    i64 count = 0, at = offsets[0] = 0;
    for (*stop = INCOMPLETE; count < room && size - at >= HEADER_BYTES; offsets[++count] = at) {
        const u8 *record = data + at;
        u64 length = load(record, 8);
        if (check && load(record + 8, 4) != masked_crc(record, 8)) return *stop = BAD_LENGTH, count;
        if (size - at < FRAME_BYTES || length > (u64)(size - at - FRAME_BYTES)) break;
        const u8 *payload = record + HEADER_BYTES;
        if (check && load(payload + length, 4) != masked_crc(payload, (i64)length)) return *stop = BAD_PAYLOAD, count;
        at += (i64)length + FRAME_BYTES;
    }
    return count;
}
