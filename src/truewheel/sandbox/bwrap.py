"""The sandbox for machines without a Docker engine: bubblewrap, over the store's own folders."""

import subprocess
from pathlib import Path

from truewheel.errors import MachineError
from truewheel.processes import run_process
from truewheel.sandbox.interface import HOSTNAME, TOP_LINKS, Call, Root, Tree

_ISOLATION = ("--unshare-all", "--unshare-user", "--cap-drop", "ALL", "--die-with-parent", "--new-session")
# Docker has it too. Wine counts the processors there alone, and without it `os.cpu_count()` is None.
_PROCESSORS = "/sys/devices/system/cpu"


class Bubblewrap:
    name = "bwrap"
    # Outside, these are the caller's. As root, tar would try to give files their owners, and fail.
    user = (1000, 1000)
    shares_folders = True

    def __init__(self, program: Path) -> None:
        self._program = program
        probe = [str(program), *_ISOLATION, "--ro-bind", "/", "/", "--proc", "/proc", str(program), "--version"]
        done = subprocess.run(probe, env={}, capture_output=True, text=True)
        if done.returncode:
            raise MachineError(
                "bubblewrap cannot make a sandbox, most likely because user namespaces are forbidden here",
                excerpt=done.stderr.strip(),
                hint="allow user namespaces: sudo sysctl user.max_user_namespaces=15000 or, on Ubuntu, "
                "sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0",
            )
        self.description = done.stdout.strip()

    def prepare(self, root: Root) -> None:
        pass

    def run(self, call: Call) -> int:
        command = [str(self._program), *_ISOLATION, "--hostname", HOSTNAME, "--proc", "/proc", "--dev", "/dev"]
        command += ["--ro-bind-try", _PROCESSORS, _PROCESSORS]
        command += ["--uid", str(self.user[0]), "--gid", str(self.user[1])]
        for link, target in TOP_LINKS.items():
            command += ["--symlink", target, f"/{link}"]
        for tree in (Tree(call.root.skeleton / "usr", "/usr"), *call.root.parts, *call.trees):
            command += ["--bind" if tree.writable else "--ro-bind", str(tree.path), tree.at]
        command += ["--remount-ro", "/", "--chdir", "/", *call.argv]
        return run_process(command, call.token, call.output, env={}, stdin=call.stdin)
