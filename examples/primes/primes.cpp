#include <pybind11/pybind11.h>

bool is_prime(long number) {
  for (long divisor = 2; divisor <= number / divisor; ++divisor) {
    if (number % divisor == 0) return false;
  }
  return number >= 2;
}

PYBIND11_MODULE(primes, module) { module.def("is_prime", &is_prime); }
