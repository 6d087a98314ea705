"""A package index of a test's own, as a folder of files."""

import io
import tarfile
import zipfile


class Index:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        self.variables = {"UV_FIND_LINKS": folder}

    def wheel(self, name, version, code=None, *, script=None, requires=()):
        info = f"{name}-{version}.dist-info"
        with zipfile.ZipFile(path := self.folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
            wheel.writestr(f"{name}.py", code or f"VERSION = '{version}'")
            needs = "".join(f"Requires-Dist: {it}\n" for it in requires)
            wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}")
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
            if script:
                wheel.writestr(f"{info}/entry_points.txt", f"[console_scripts]\n{script}\n")
            wheel.writestr(f"{info}/RECORD", "")
        return path

    def sdist(self, name, version, files):
        with tarfile.open(self.folder / f"{name}-{version}.tar.gz", "w:gz") as sdist:
            for file, text in files.items():
                member = tarfile.TarInfo(f"{name}-{version}/{file}")
                member.size = len(text.encode())
                sdist.addfile(member, io.BytesIO(text.encode()))
