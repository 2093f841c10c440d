/* A 128-bit hash of each row, by which equal rows are found. It is never stored, and does not resist an attacker. */
#include "codec.h"

/* Odd numbers with irregular bits: the fractions of the square roots of the first primes. */
static const u64 SALTS[4] = {0x6A09E667F3BCC909u, 0xBB67AE8584CAA73Bu, 0x3C6EF372FE94F82Bu, 0xA54FF53A5F1D36F1u};

typedef struct {
    u64 left, right;
} Fingerprint;

/* Both halves of a product, so that every bit of the result depends on every bit of the factors. */
INLINE u64 fold(u64 a, u64 b) {
    __uint128_t product = (__uint128_t)a * b;
    return (u64)product ^ (u64)(product >> 64);
}

/* Each half also passes through the other, so a factor of 0 erases nothing. */
INLINE Fingerprint absorb(Fingerprint state, u64 first, u64 second) {
    return (Fingerprint){
        fold(state.left ^ first ^ SALTS[0], second ^ SALTS[1]) + state.right,
        fold(state.right ^ second ^ SALTS[2], first ^ SALTS[3]) + state.left,
    };
}

/* The first bytes of `data`, at most 8, as a number. */
INLINE u64 load_short(const u8 *data, i64 size) {
    if (size >= 8) return load(data, 8);
    if (size >= 4) return load(data, 4) | load(data + size - 4, 4) << 32;
    return size ? data[0] | (u64)data[size / 2] << 8 | (u64)data[size - 1] << 16 : 0;
}

/* Continues each row's fingerprint over its bytes. Row i lies from `bounds[i]` to `bounds[i + 1]`, or without `bounds`
 * is `row_bytes` long. */
EXPORT void fingerprint_rows(const u8 *data, const i64 *bounds, i64 row_bytes, i64 rows, Fingerprint *fingerprints) {
    for (i64 row = 0; row < rows; row++) {
        i64 size = bounds ? bounds[row + 1] - bounds[row] : row_bytes;
        const u8 *bytes = data + (bounds ? bounds[row] : row * row_bytes);
        Fingerprint state = fingerprints[row];
        if (size <= 8) {
            state = absorb(state, load_short(bytes, size), (u64)size);
        } else {
            state = absorb(state, 0, (u64)size);
            for (i64 at = 0; at + 16 < size; at += 16) state = absorb(state, load(bytes + at, 8), load(bytes + at + 8, 8));
            state = absorb(state, load(bytes + (size < 16 ? 0 : size - 16), 8), load(bytes + size - 8, 8));
        }
        fingerprints[row] = absorb(state, state.right, state.left);
    }
}
