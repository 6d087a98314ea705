#pragma once
#include <exception>
#include <ostream>
#include <string>

void fail(const std::string& why);
std::string describe_current_exception();
void greet(std::ostream& stream);

// What an old libstdc++ cannot do.
#ifdef MODERN
std::exception_ptr capture();
void use_commas_everywhere();
void read_missing_file();
#endif
