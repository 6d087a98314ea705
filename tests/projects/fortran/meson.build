project('sample', 'c', 'fortran')
python = import('python').find_installation(pure: false)
sources = ['native.c', 'constants.f90', 'total.F90', 'parse.f']
python.extension_module('_native', sources, link_args: '-static-libgfortran', subdir: 'sample', install: true)
python.install_sources('sample/__init__.py', subdir: 'sample')
