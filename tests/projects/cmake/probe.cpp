#include <iostream>

int main() {
#ifdef __aarch64__
  std::cout << "aarch64";
#else
  std::cout << "x86_64";
#endif
}
