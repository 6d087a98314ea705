#include "core/eigen/build_info.h"

#include <Eigen/Core>

namespace tapegrad {
namespace {

constexpr const char* kCpuFeatures[] = {
#ifdef __SSE2__
    "sse2",
#endif
#ifdef __SSE3__
    "sse3",
#endif
#ifdef __SSSE3__
    "ssse3",
#endif
#ifdef __SSE4_1__
    "sse4.1",
#endif
#ifdef __SSE4_2__
    "sse4.2",
#endif
#ifdef __POPCNT__
    "popcnt",
#endif
#ifdef __AVX__
    "avx",
#endif
#ifdef __AVX2__
    "avx2",
#endif
#ifdef __FMA__
    "fma",
#endif
#ifdef __F16C__
    "f16c",
#endif
#ifdef __BMI__
    "bmi",
#endif
#ifdef __BMI2__
    "bmi2",
#endif
#ifdef __LZCNT__
    "lzcnt",
#endif
#ifdef __MOVBE__
    "movbe",
#endif
#ifdef __AVX512F__
    "avx512f",
#endif
#ifdef __AVX512DQ__
    "avx512dq",
#endif
#ifdef __AVX512BW__
    "avx512bw",
#endif
#ifdef __AVX512VL__
    "avx512vl",
#endif
#ifdef __ARM_NEON
    "neon",
#endif
    nullptr,
};

}  // namespace

constinit const BuildInfo kBuildInfo = {
#ifdef __clang__
    .compiler = __VERSION__,
#else
    .compiler = "GCC " __VERSION__,
#endif
#if defined(__x86_64__)
    .architecture = "x86_64",
#elif defined(__aarch64__)
    .architecture = "aarch64",
#else
    .architecture = "other",
#endif
#if defined(EIGEN_VECTORIZE_AVX512)
    .instruction_set = "avx512",
#elif defined(EIGEN_VECTORIZE_AVX2)
    .instruction_set = "avx2",
#elif defined(EIGEN_VECTORIZE_AVX)
    .instruction_set = "avx",
#elif defined(EIGEN_VECTORIZE_SSE2)
    .instruction_set = "sse2",
#elif defined(EIGEN_VECTORIZE_NEON)
    .instruction_set = "neon",
#elif defined(EIGEN_VECTORIZE)
    .instruction_set = "other",
#else
    .instruction_set = "scalar",
#endif
    .cpu_features = kCpuFeatures,
// Eigen 5 dropped the leading "world" number from its versions.
#ifdef EIGEN_PATCH_VERSION
    .eigen_version = {EIGEN_MAJOR_VERSION, EIGEN_MINOR_VERSION, EIGEN_PATCH_VERSION},
#else
    .eigen_version = {EIGEN_WORLD_VERSION, EIGEN_MAJOR_VERSION, EIGEN_MINOR_VERSION},
#endif
    .vector_bits = 8 * sizeof(Eigen::internal::packet_traits<float>::type),
#if defined(__FAST_MATH__) || __FINITE_MATH_ONLY__
    .fast_math = true,
#else
    .fast_math = false,
#endif
};

}  // namespace tapegrad
