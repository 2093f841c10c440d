/* CRC32C, and finding the records in a TFRecord's bytes. */
#include "codec.h"

/* The CRC of each value of four bits. A table for a whole byte would be faster, on processors too old to train on. */
static const u32 CRC_OF_NIBBLE[16] = {0x00000000, 0x105EC76F, 0x20BD8EDE, 0x30E349B1, 0x417B1DBC, 0x5125DAD3,
                                      0x61C69362, 0x7198540D, 0x82F63B78, 0x92A8FC17, 0xA24BB5A6, 0xB21572C9,
                                      0xC38D26C4, 0xD3D3E1AB, 0xE330A81A, 0xF36E6F75};

static u32 crc_portably(const u8 *data, i64 size, u32 crc) {
    for (; size > 0; data++, size--) {
        crc ^= *data;
        crc = crc >> 4 ^ CRC_OF_NIBBLE[crc & 15];
        crc = crc >> 4 ^ CRC_OF_NIBBLE[crc & 15];
    }
    return crc;
}

#if defined(__x86_64__)
#define HAS_CRC_INSTRUCTION
/* Compilers disagree on the name of the target that their built-in functions for this instruction need. */
INLINE u32 crc_of_byte(u32 crc, u8 byte) {
    __asm__("crc32b %1, %0" : "+r"(crc) : "r"(byte));
    return crc;
}

INLINE u32 crc_of_word(u64 crc, u64 word) {
    __asm__("crc32q %1, %0" : "+r"(crc) : "r"(word));
    return (u32)crc;
}
#elif defined(__ARM_FEATURE_CRC32)
#include <arm_acle.h>
#define HAS_CRC_INSTRUCTION
#define crc_of_byte __crc32cb
#define crc_of_word __crc32cd
#endif

#ifdef HAS_CRC_INSTRUCTION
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

static u32 crc_by_instruction(const u8 *data, i64 size, u32 crc) {
    for (; size >= 3 * 4096; data += 3 * 4096, size -= 3 * 4096) crc = three_stripes(crc, data, 4096, 0x82F89C77u);
    for (; size >= 3 * 128; data += 3 * 128, size -= 3 * 128) crc = three_stripes(crc, data, 128, 0x0D3B6092u);
    for (; size >= 8; data += 8, size -= 8) crc = crc_of_word(crc, load(data, 8));
    for (; size > 0; data++, size--) crc = crc_of_byte(crc, *data);
    return crc;
}
#endif

#ifdef __x86_64__
#define USES_VPCLMULQDQ __attribute__((target("avx2")))
typedef u64 Fold __attribute__((vector_size(32), aligned(1), may_alias));

/* Each round takes 128 bytes into four vectors, and 3 x 40 bytes into three stripes. */
enum { FOLDED_BYTES = 128, STRIPED_BYTES = 40, ROUNDS = 32, STRIPE = ROUNDS * STRIPED_BYTES };
enum { SECTION_BYTES = ROUNDS * FOLDED_BYTES + 3 * STRIPE };

/* Bytes that have the same CRC at the place FOLDED_BYTES further on. The factors are x^(1024 + 31) and x^(1024 - 33). */
USES_VPCLMULQDQ INLINE Fold moved_on(Fold bytes) {
    Fold factors = {0x6992CEA2u, 0x0D3B6092u, 0x6992CEA2u, 0x0D3B6092u}, low, high;
    __asm__("vpclmulqdq $0x00, %2, %1, %0" : "=x"(low) : "x"(bytes), "x"(factors));
    __asm__("vpclmulqdq $0x11, %2, %1, %0" : "=x"(high) : "x"(bytes), "x"(factors));
    return low ^ high;
}

/* Carry-less multiplication and the CRC instruction use different units of the processor, so both work at once. */
USES_VPCLMULQDQ static u32 crc_of_section(const u8 *data, u32 crc) {
    const Fold *next = (const Fold *)data;
    const u8 *striped = data + ROUNDS * FOLDED_BYTES;
    Fold folds[4] = {next[0] ^ (Fold){crc}, next[1], next[2], next[3]};
    u32 first = 0, second = 0, third = 0;
    for (int round = 0; round < ROUNDS; round++) {
        if (round) {
            next += 4;
#pragma GCC unroll 4
            for (int n = 0; n < 4; n++) folds[n] = moved_on(folds[n]) ^ next[n];
        }
#pragma GCC unroll 5
        for (int word = 0; word < STRIPED_BYTES / 8; word++, striped += 8) {
            first = crc_of_word(first, load(striped, 8));
            second = crc_of_word(second, load(striped + STRIPE, 8));
            third = crc_of_word(third, load(striped + 2 * STRIPE, 8));
        }
    }
    crc = 0;
#pragma GCC unroll 16
    for (int word = 0; word < 16; word++) crc = crc_of_word(crc, folds[word / 4][word % 4]);
    return after_zeros(crc, 0x23D5E7E5u) ^ after_zeros(first, 0x22C3799Fu) ^ after_zeros(second, 0xDD66CBBBu) ^ third;
}
#endif

EXPORT u32 crc32c(const u8 *data, i64 size, u32 crc) {
    crc = ~crc;
#ifdef __x86_64__
    if (instructions >= VPCLMULQDQ)
        for (; size >= SECTION_BYTES; data += SECTION_BYTES, size -= SECTION_BYTES) crc = crc_of_section(data, crc);
#endif
#ifdef HAS_CRC_INSTRUCTION
    if (instructions >= CRC) return ~crc_by_instruction(data, size, crc);
#endif
    return ~crc_portably(data, size, crc);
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
