# Compiles one unchanged source after each kind of change to what it reads, and checks what the program then prints.
set -e
mkdir -p /tmp/edits/near /tmp/edits/far
cd /tmp/edits

define() {
  printf 'module m\ninteger, parameter :: n = %s\nend module\n' "$2" > m.f90
  rm -f "$1/m.mod"
  gfortran -c m.f90 -J "$1"
}

expect() {
  gfortran -c main.f90 -Inear -Ifar
  gfortran main.o
  test "$(./a.out)" = "$1"
}

printf 'use m\ninclude "k.inc"\nprint "(i0)", n + k\nend\n' > main.f90
echo 'k = 10' > far/k.inc
define far 1
expect 11
define far 2
expect 12
define far 1
expect 11
define near 3
expect 13
echo 'k = 20' > far/k.inc
expect 23
echo 'k = 30' > k.inc
expect 33
