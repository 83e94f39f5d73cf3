/* Run-time dispatch between the copies of a kernel, which is compiled once per instruction set.
 *
 * A kernel's header declares it with DECLARE_KERNEL, its source defines KERNEL(name), and Cython
 * calls DISPATCH(name, set). */
#pragma once

enum { SET_BASELINE, SET_AVX2, SET_AVX512 };

#define CONCAT_NAMES(name, set) name##_##set
#define NAME_IN_SET(name, set) CONCAT_NAMES(name, set)
#define KERNEL(name) NAME_IN_SET(name, INSTRUCTION_SET)

#define DECLARE_KERNEL(result, name, parameters) \
    result name##_baseline parameters;           \
    result name##_avx2 parameters;               \
    result name##_avx512 parameters

#if defined(__x86_64__) && !defined(BASELINE_ONLY)

#define DISPATCH(name, set) \
    ((set) == SET_AVX512 ? name##_avx512 : (set) == SET_AVX2 ? name##_avx2 : name##_baseline)

static inline int detect_instruction_set(void) {
#define HAS __builtin_cpu_supports
    if (!(HAS("avx2") && HAS("fma") && HAS("bmi") && HAS("bmi2") && HAS("popcnt")))
        return SET_BASELINE;
    if (!(HAS("avx512f") && HAS("avx512bw") && HAS("avx512dq") && HAS("avx512vl") &&
          HAS("avx512vpopcntdq")))
        return SET_AVX2;
    return SET_AVX512;
#undef HAS
}

#else

#define DISPATCH(name, set) ((void)(set), name##_baseline)

static inline int detect_instruction_set(void) { return SET_BASELINE; }

#endif
