/* What all parts of the codec share.
 *
 * The library keeps no state but its choice of instructions. It allocates nothing and needs no headers but the
 * compiler's own. Every member of a struct that Python fills takes 8 bytes, so that an array of them is a NumPy array;
 * __init__.py lists them.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

_Static_assert(sizeof(void *) == 8 && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "64-bit and little-endian only");

#ifdef _WIN32
#define EXPORT __declspec(dllexport)
#elif defined(__ELF__) /* Our own calls must not reach another library's crc32c, which ELF would allow by default. */
#define EXPORT __attribute__((visibility("protected")))
#else
#define EXPORT __attribute__((visibility("default")))
#endif
#define INLINE static inline __attribute__((always_inline))

typedef uint8_t u8;
typedef uint32_t u32;
typedef uint64_t u64;
typedef int64_t i64;

/* A record is its payload's length (8 bytes), a checksum of that (4), the payload, and a checksum of that (4). */
enum { HEADER_BYTES = 12, FRAME_BYTES = 16 };
/* The protobuf tags of the length-delimited fields 1 and 2. */
enum { FIRST = 0x0A, SECOND = 0x12 };

/* Sets of instructions, each of which includes those before it. See processor.c. */
enum { PORTABLE, CRC, AVX2, VPCLMULQDQ };
extern __attribute__((visibility("hidden"))) i64 instructions;

EXPORT u32 crc32c(const u8 *data, i64 size, u32 crc);
EXPORT void crc32c_spans(const u8 *data, const i64 *bounds, i64 count, const u32 *before, u32 *after);

INLINE u32 masked_crc(const u8 *data, i64 size) {
    u32 crc = crc32c(data, size, 0);
    return (crc >> 15 | crc << 17) + 0xA282EAD8u;
}

/* The low `size` bytes of a number, at any alignment. */
INLINE u64 load(const u8 *from, size_t size) {
    u64 value = 0;
    __builtin_memcpy(&value, from, size);
    return value;
}

INLINE void store(u8 *to, u64 value, size_t size) { __builtin_memcpy(to, &value, size); }

/* Most keys and values are so short that a call to the C library would cost more than the copy. */
INLINE u8 *copy(u8 *to, const u8 *from, i64 size) {
    if (size > 32) {
        __builtin_memmove(to, from, (size_t)size);
    } else if (size >= 8) {
        for (i64 at = 0; at < size - 8; at += 8) store(to + at, load(from + at, 8), 8);
        store(to + size - 8, load(from + size - 8, 8), 8);
    } else if (size >= 4) {
        store(to, load(from, 4), 4);
        store(to + size - 4, load(from + size - 4, 4), 4);
    } else if (size) {
        to[0] = from[0], to[size / 2] = from[size / 2], to[size - 1] = from[size - 1];
    }
    return to + size;
}
