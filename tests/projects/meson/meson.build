project('sample', 'c')

probe = meson.get_compiler('c').run('''
#include <stdio.h>
#include <sys/utsname.h>
int main(void) { struct utsname name; uname(&name); printf("%s", name.machine); return 0; }
''')

python = import('python').find_installation(pure: false)
python.install_sources('sample/__init__.py', subdir: 'sample')
python.extension_module(
  '_native',
  'native.c',
  c_args: ['-DSEEN="@0@ @1@"'.format(probe.stdout(), host_machine.cpu_family())],
  dependencies: dependency('yaml-0.1'),
  install: true,
  subdir: 'sample',
)
