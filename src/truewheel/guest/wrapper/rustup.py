"""What builds find as cargo, rustup and rustup-init. There is one toolchain, and asking for another is an error."""

import marshal
import os
import sys

from .compiler import SETTINGS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..protocol import Rust

_TAKES_A_VALUE = {"--profile", "--default-host", "-c", "--component", "-t", "--target", "--toolchain", "--path"}
_TAKES_A_VALUE |= {"--default-toolchain", "--config", "--color", "-C", "-Z"}
_CHECKS_VERSION = {"build", "b", "rustc", "run", "r", "check", "c", "test", "t", "install"}
_NOTHING_TO_DO = {"set", "self", "check", "completions", "uninstall"}


def installed(rust: "Rust") -> str:
    import json

    with open(f"{rust['folder']}/.inventory/packages.json") as file:
        return str(next(it["version"] for it in json.load(file) if it["name"] == "rust"))


def check_toolchain(name: str, rust: "Rust") -> None:
    """A version that the `languages` setting names wins over whatever the project's commands ask for."""
    channel, version = name.partition("-")[0], installed(rust)
    if channel in ("stable", "none") or f"{version}.".startswith(f"{channel}."):
        return
    if rust["is_named"]:
        print(f"warning: Rust {version}, which 'languages' names, takes the place of {name}", file=sys.stderr)
        return
    wanted = channel if channel[:1].isdigit() else version
    sys.exit(f'error: this asks for Rust {name}, and the build has {version}; set languages = ["rust={wanted}"]')


def check_target(name: str, rust: "Rust") -> None:
    """Hooks add every target that the project releases for. Only a build for one that is missing need fail."""
    if name != rust["target"] and not os.path.isdir(f"{rust['folder']}/lib/rustlib/{name}"):
        print(f"warning: this build is for {rust['target']}, so {name} is not added", file=sys.stderr)


def _words(args: list[str]) -> list[str]:
    pairs = zip(["", *args], args, strict=False)
    return [arg for previous, arg in pairs if not arg.startswith("-") and previous not in _TAKES_A_VALUE]


def _values(args: list[str], *names: str) -> list[str]:
    pairs = zip(args, args[1:], strict=False)  # noqa: RUF007
    return [item for name, value in pairs if name in names for item in value.split(",")]


def _make_home() -> None:
    """What hooks and variables expect of an installation."""
    home = os.environ.get("CARGO_HOME") or os.path.expanduser("~/.cargo")
    os.makedirs(f"{home}/bin", exist_ok=True)
    for name in ("cargo", "rustc", "rustdoc", "rustup"):
        if not os.path.lexists(link := f"{home}/bin/{name}"):
            os.symlink(f"/usr/bin/{name}", link)
    with open(f"{home}/env", "w") as file:
        file.write('export PATH="${CARGO_HOME:-$HOME/.cargo}/bin:$PATH"\n')


def rustup(program: str, given: list[str], rust: "Rust") -> None:
    args = [word for arg in given for word in (arg.split("=", 1) if arg.startswith("--") else [arg])]
    toolchains, targets = _values(args, "--toolchain", "--default-toolchain"), _values(args, "-t", "--target")
    folder, version = rust["folder"], installed(rust)
    active = f"{version}-{os.uname().machine}-unknown-linux-gnu (default)"
    match ["init"] if program == "rustup-init" else _words(args):
        case ["run", name, command, *_]:
            check_toolchain(name, rust)
            os.execvp(command, given[given.index(command) :])
        case ["init"]:
            _make_home()
            print(f"Rust {version} is installed")
        case ["target", "add" | "install", *names]:
            targets += names
        case ["target", "list"]:
            names = sorted(
                {rust["target"], *(it for it in os.listdir(f"{folder}/lib/rustlib") if "-unknown-" in it[:16])}
            )
            print(*(name if "--installed" in args else f"{name} (installed)" for name in names), sep="\n")
        case ["toolchain", "list"] | ["show", *_] | ["default"]:
            print(active)
        case ["toolchain", "install" | "add" | "update", *names] | ["override", "set" | "add", *names]:
            toolchains += names
        case ["default" | "install" | "update", *names]:
            toolchains += names
        case ["component", "add", *names]:
            for name in names:
                print(f"warning: the toolchain is locked, so {name} is not added if it lacks that", file=sys.stderr)
        case ["which", name]:
            print(f"/usr/bin/{name}")
        case []:
            print(f"rustup 1.28.2 (truewheel's stand-in, for Rust {version})")
        case [command, *_] if command not in _NOTHING_TO_DO:
            sys.exit(f"error: truewheel's stand-in for rustup cannot do this: rustup {' '.join(given)}")
    for name in toolchains:
        check_toolchain(name, rust)
    for name in targets:
        check_target(name, rust)


def online(args: list[str]) -> list[str]:
    """cargo takes the host's registry for the network, although it gives only what is pinned."""
    end = args.index("--") if "--" in args else len(args)
    dropped = ("--offline", "--frozen") if "--locked" in args[:end] else ("--offline",)
    return ["--locked" if arg == "--frozen" else arg for arg in args[:end] if arg not in dropped] + args[end:]


def cargo(args: list[str], rust: "Rust") -> None:
    args = online(args)
    command = "".join(_words(args)[:1])
    if rust["is_named"] and command in _CHECKS_VERSION and "--ignore-rust-version" not in args:
        args.insert(args.index(command) + 1, "--ignore-rust-version")
    env = {**os.environ, "CARGO_NET_OFFLINE": "false"}
    # A project's own cache would not see the config's flags. An empty value also overrides cargo's files.
    if "sccache" in env.get("RUSTC_WRAPPER", ""):
        env["RUSTC_WRAPPER"] = ""
    os.execve(f"{rust['folder']}/bin/cargo", ["cargo", *args], env)


def main() -> None:
    with open(SETTINGS, "rb") as file:
        rust: Rust = marshal.load(file)["rust"]
    program, args = os.path.basename(sys.argv[0]), sys.argv[1:]
    if args and args[0].startswith("+"):
        check_toolchain(args.pop(0)[1:], rust)
    if program == "cargo":
        cargo(args, rust)
    else:
        rustup(program, args, rust)
