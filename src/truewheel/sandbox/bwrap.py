"""The sandbox for machines without a Docker engine: bubblewrap, over the store's own folders."""

import subprocess
from pathlib import Path

from truewheel.errors import MachineError
from truewheel.sandbox.interface import HOSTNAME, Call, Root, Tree
from truewheel.sandbox.skeleton import TOP_LINKS

_ISOLATION = ("--unshare-all", "--unshare-user", "--cap-drop", "ALL", "--die-with-parent", "--new-session")


class Bubblewrap:
    name = "bwrap"
    # Outside, these are the caller's. As root, tar would try to give files their owners, and fail.
    user = (1000, 1000)

    def __init__(self, program: Path) -> None:
        self._program = program
        probe = [str(program), *_ISOLATION, "--ro-bind", "/", "/", "--proc", "/proc", str(program), "--version"]
        done = subprocess.run(probe, env={}, capture_output=True, text=True)
        if done.returncode:
            raise MachineError(
                f"bubblewrap cannot make a sandbox on this machine: {done.stderr.strip()}",
                hint="start a Docker engine, or allow user namespaces "
                "(on Ubuntu: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0)",
            )

    def prepare(self, root: Root) -> None:
        pass

    def run(self, call: Call) -> int:
        command = [str(self._program), *_ISOLATION, "--hostname", HOSTNAME, "--proc", "/proc", "--dev", "/dev"]
        command += ["--uid", str(self.user[0]), "--gid", str(self.user[1])]
        for link, target in TOP_LINKS.items():
            command += ["--symlink", target, f"/{link}"]
        for tree in (Tree(call.root.skeleton / "usr", "/usr"), *call.root.parts, *call.trees):
            command += ["--bind" if tree.writable else "--ro-bind", str(tree.path), tree.at]
        command += ["--remount-ro", "/", "--chdir", "/", *call.argv]

        # In a session of its own, so that Ctrl-C reaches truewheel alone, which then ends it in good order.
        with subprocess.Popen(
            command,
            env={},
            stdin=subprocess.DEVNULL if call.stdin is None else call.stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            bufsize=0,
            start_new_session=True,
        ) as process:
            assert process.stdout
            try:
                with call.observer.stopping(process.kill):
                    while chunk := process.stdout.read(1 << 16):
                        call.output(chunk)
                    return process.wait()
            finally:
                process.kill()
