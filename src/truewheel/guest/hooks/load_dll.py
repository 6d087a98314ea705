"""Loads one module or library of Windows. Arguments: a file for the answers, its path, and folders of libraries."""

import json
import os
import sys
import threading


def main(answers: str, module: str, *folders: str) -> None:
    sys.path.append(os.path.dirname(__file__))
    loading = __import__("load_each")

    def answer(problem: str) -> None:
        with open(answers, "a") as file:
            print(json.dumps([problem, loading.float_mode() != before]), file=file)

    for folder in folders:
        os.add_dll_directory(folder)  # type: ignore[attr-defined]
    before, is_module = loading.float_mode(), module.endswith(".pyd")
    answer(problem := loading.load(module, [], is_module))
    if is_module and not problem:
        threading.Timer(loading.SECONDS_TO_INITIALISE, os._exit, [0]).start()
        loading.initialise(module)
        answer("")
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
