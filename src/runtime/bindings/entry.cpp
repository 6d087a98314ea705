// The module's entry point, and the only file that is compiled for the baseline CPU whatever the build's flags.
// It must use no inline function that another file uses too: the linker may keep that file's copy, with its AVX.
#include <Python.h>

#include "core/eigen/build_info.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

extern "C" PyObject* PyInit_checked_core();

namespace {

#ifdef __x86_64__
enum Register { kEbx = 1, kEcx = 2 };
// The register state that the operating system must save for a feature to be usable.
constexpr unsigned kYmm = 0x06, kZmm = 0xe6;

constexpr struct {
  const char* name;
  unsigned leaf;
  Register word;
  unsigned bit;
  unsigned state;
} kFeatures[] = {
    {"sse3", 1, kEcx, bit_SSE3, 0},
    {"ssse3", 1, kEcx, bit_SSSE3, 0},
    {"sse4.1", 1, kEcx, bit_SSE4_1, 0},
    {"sse4.2", 1, kEcx, bit_SSE4_2, 0},
    {"popcnt", 1, kEcx, bit_POPCNT, 0},
    {"movbe", 1, kEcx, bit_MOVBE, 0},
    {"avx", 1, kEcx, bit_AVX, kYmm},
    {"fma", 1, kEcx, bit_FMA, kYmm},
    {"f16c", 1, kEcx, bit_F16C, kYmm},
    {"avx2", 7, kEbx, bit_AVX2, kYmm},
    {"bmi", 7, kEbx, bit_BMI, 0},
    {"bmi2", 7, kEbx, bit_BMI2, 0},
    {"avx512f", 7, kEbx, bit_AVX512F, kZmm},
    {"avx512dq", 7, kEbx, bit_AVX512DQ, kZmm},
    {"avx512bw", 7, kEbx, bit_AVX512BW, kZmm},
    {"avx512vl", 7, kEbx, bit_AVX512VL, kZmm},
    {"lzcnt", 0x80000001, kEcx, bit_LZCNT, 0},
};

bool cpuid_has(unsigned leaf, Register word, unsigned bit) {
  unsigned words[4] = {};
  return __get_cpuid_count(leaf, 0, &words[0], &words[1], &words[2], &words[3]) && (words[word] & bit);
}

unsigned saved_state() {
  unsigned low = 0, high = 0;
  if (cpuid_has(1, kEcx, bit_OSXSAVE)) __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
  return low;
}

bool cpu_lacks(const char* name) {
  for (const auto& feature : kFeatures) {
    if (strcmp(name, feature.name) != 0) continue;
    return !cpuid_has(feature.leaf, feature.word, feature.bit) || (saved_state() & feature.state) != feature.state;
  }
  return false;
}
#else
bool cpu_lacks(const char*) { return false; }
#endif

}  // namespace

PyMODINIT_FUNC PyInit__core() {
  for (const char* const* feature = tapegrad::kBuildInfo.cpu_features; *feature; ++feature) {
    if (!cpu_lacks(*feature)) continue;
    return PyErr_Format(PyExc_ImportError,
                        "this build of tapegrad (%s) needs a CPU with %s, which this one lacks; install the portable "
                        "wheel, whose version has no '+' label",
                        tapegrad::kBuildInfo.instruction_set, *feature);
  }
  return PyInit_checked_core();
}
