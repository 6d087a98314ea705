integer, parameter :: base = 40
