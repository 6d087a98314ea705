#ifndef __OPTIMIZE__
#error the flags of the config are missing
#endif
integer(c_int) function total() bind(c)
  use iso_c_binding
  use constants
  integer, external :: parse
  total = 100 * __GNUC__ + base + parse('2')
end function
