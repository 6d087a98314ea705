#include "engine.h"

#include <fstream>
#include <iostream>
#include <locale>
#include <stdexcept>

void fail(const std::string& why) { throw std::out_of_range(why + " at all"); }

std::string describe_current_exception() {
  try {
    throw;
  } catch (const std::logic_error& error) {
    return error.what();
  }
}

void greet(std::ostream& stream) {
  stream << std::string("hello ") << 1.5;
  std::cout << "printed";
}

#ifdef MODERN
std::exception_ptr capture() { return std::make_exception_ptr(std::domain_error("kept")); }

struct Commas : std::numpunct<char> {
  std::string do_grouping() const override { return "\3"; }
};

void use_commas_everywhere() { std::locale::global(std::locale(std::locale::classic(), new Commas)); }

void read_missing_file() {
  std::ifstream file;
  file.exceptions(std::ios::failbit);
  file.open(std::string("/missing"));
}
#endif
