/* Which vector instructions the library uses. It is built for the oldest processor of its platform. */
#include "codec.h"

i64 instructions = PORTABLE;

#ifdef __x86_64__
typedef struct {
    u32 a, b, c, d;
} Registers;

static Registers cpuid(u32 leaf) {
    Registers registers;
    __asm__("cpuid" : "=a"(registers.a), "=b"(registers.b), "=c"(registers.c), "=d"(registers.d) : "a"(leaf), "c"(0));
    return registers;
}

/* The processor may have AVX while the system does not keep its registers when it switches threads. */
static bool system_keeps_avx_registers(void) {
    u32 low, high;
    __asm__("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return (low & 6) == 6;
}

static i64 best_instructions(void) {
    enum { HAS_SSE42 = 1 << 20, HAS_XGETBV = 1 << 27, HAS_AVX2 = 1 << 5, HAS_VPCLMULQDQ = 1 << 10 };
    u32 basic = cpuid(1).c;
    if (!(basic & HAS_SSE42)) return PORTABLE;
    if (cpuid(0).a < 7 || !(basic & HAS_XGETBV) || !system_keeps_avx_registers()) return CRC;
    Registers extended = cpuid(7);
    if (!(extended.b & HAS_AVX2)) return CRC;
    return extended.c & HAS_VPCLMULQDQ ? VPCLMULQDQ : AVX2;
}
#elif defined(__ARM_FEATURE_CRC32)
static i64 best_instructions(void) { return CRC; }
#else
static i64 best_instructions(void) { return PORTABLE; }
#endif

/* Uses the best instructions that the processor has, up to `limit`, and returns which those are. */
EXPORT i64 choose_instructions(i64 limit) {
    i64 best = best_instructions();
    return instructions = best < limit ? best : limit;
}
