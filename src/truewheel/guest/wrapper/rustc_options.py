"""Reading the arguments of rustc."""

import os

_TAKES_A_VALUE = {
    *("--cap-lints", "--cfg", "--check-cfg", "--color", "--crate-name", "--crate-type", "--edition", "--emit"),
    *("--error-format", "--extern", "--json", "--out-dir", "--print", "--remap-path-prefix", "--sysroot", "--target"),
    *("--allow", "--warn", "--deny", "--forbid", "--force-warn", "--explain", "--diagnostic-width"),
}
_SHORT = {"-C", "-L", "-l", "-o", "-Z", "-A", "-W", "-D", "-F"}


def joined(args: list[str]) -> list[str]:
    """One word for each option, so that there is one way to spell it."""
    words: list[str] = []
    rest = iter(args)
    for arg in rest:
        if arg.startswith("@") and os.path.isfile(arg[1:]):
            with open(arg[1:]) as file:
                words += joined(file.read().splitlines())
        elif arg in _SHORT or arg == "--codegen":
            words.append(f"{arg.replace('--codegen', '-C')}{next(rest, '')}")
        elif arg in _TAKES_A_VALUE:
            words.append(f"{arg}={next(rest, '')}")
        else:
            words.append(f"-C{arg[10:]}" if arg.startswith("--codegen=") else arg)
    split = (word.partition("=") for word in words)
    return [f"{name.replace('_', '-') if name[:2] == '-C' else name}{sign}{value}" for name, sign, value in split]


def values(args: list[str], name: str) -> list[str]:
    return [arg[len(name) :] for arg in args if arg.startswith(name)]


def value(args: list[str], name: str) -> str:
    return "".join(values(args, name)[-1:])
