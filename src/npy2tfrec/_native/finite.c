/* Looking for NaN and infinity in one pass, which NumPy does in two. */
#include "codec.h"

/* Every processor that we build for has vectors of 16 bytes. */
typedef u64 Words __attribute__((vector_size(16), aligned(1), may_alias));

/* Returns whether `size` bytes of floats are all finite. `exponents` has the exponent bits of the floats in 8 bytes.
 *
 * A float that is not finite has all those bits set. Only then does adding 1 to its exponent carry into its sign bit. */
EXPORT i64 are_finite(const u8 *data, i64 size, u64 exponents) {
    u64 ones = exponents & ~(exponents << 1);
    u64 signs = exponents << 1 & ~exponents;
    Words carries[4] = {0};
    i64 done = 0;
    for (; size - done >= (i64)sizeof carries; done += (i64)sizeof carries) {
        const Words *words = (const Words *)(data + done);
#pragma GCC unroll 4
        for (int i = 0; i < 4; i++) carries[i] |= (words[i] & exponents) + ones;
    }
    Words joined = carries[0] | carries[1] | carries[2] | carries[3];
    u64 carried = joined[0] | joined[1];
    for (; size - done >= 8; done += 8) carried |= (load(data + done, 8) & exponents) + ones;
    u64 rest = 0;
    for (int shift = 0; done < size; done++, shift += 8) rest |= (u64)data[done] << shift;
    carried |= (rest & exponents) + ones;
    return !(carried & signs);
}
