"""The names of the audit's checks, by which reports show them and settings waive them."""

CHECKS = {
    "machine": "A binary's processor, its file name and the wheel's tag disagree.",
    "symbol-version": "A symbol is newer than the tag allows.",
    "library": "A needed library is neither in the wheel nor one that the tag lets a system supply.",
    "rpath": "A binary looks for libraries in a folder of the machine that built it.",
    "executable-stack": "A binary asks for an executable stack, which glibc 2.41 and later refuse to load.",
    "host-cpu": "Shipped code was compiled for the build machine's own processor.",
    "cpu-level": "Functions use instructions above the config's `cpu`. Only a warning: they may be chosen at run time.",
    "float-mode": "Importing a module changes the floating-point mode of the whole process.",
    "unoptimized": "A release build was compiled without optimisation.",
    "abi3": "An abi3 wheel uses more than the stable ABI of the Python in its tag.",
}
