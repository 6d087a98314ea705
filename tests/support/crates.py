"""A registry of crates of a test's own, and a CARGO_HOME that leads to it."""

import gzip
import hashlib
import io
import json
import tarfile

import tomli_w

from truewheel.fetch.crates_manifest import page_path


class Registry:
    """Its folder is a local registry, and also a sparse one for whoever serves it at `url`."""

    def __init__(self, folder):
        self.folder, self.entries = folder, {}
        (folder / "home").mkdir(parents=True)
        self.variables = {"CARGO_HOME": str(folder / "home")}
        self.configure({"source": {"crates-io": {"replace-with": "own"}, "own": {"local-registry": "."}}})

    def configure(self, settings, file="config.toml"):
        (self.folder / "home" / file).write_text(tomli_w.dumps(settings))

    def serve_at(self, url):
        (self.folder / "index/config.json").write_text(json.dumps({"dl": f"{url}/{{crate}}-{{version}}.crate"}))
        return f"sparse+{url}/index/"

    def publish(self, name, version, needs=None, *, only_on_windows=None, files=None):
        """By default, its constant `VERSION` is its version."""
        manifest = {"package": {"name": name, "version": version, "edition": "2021"}, "dependencies": needs or {}}
        manifest["target"] = {"cfg(windows)": {"dependencies": only_on_windows or {}}}
        files = {"src/lib.rs": f'pub const VERSION: &str = "{version}";', **(files or {})}
        with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as crate:
            for file, text in {"Cargo.toml": tomli_w.dumps(manifest), **files}.items():
                (member := tarfile.TarInfo(f"{name}-{version}/{file}")).size = len(text)
                crate.addfile(member, io.BytesIO(text.encode()))
        self.file(name, version).write_bytes(content := gzip.compress(packed.getvalue(), mtime=0))
        deps = [
            {"name": other, "req": req, "target": target}
            for target, table in ((None, needs), ("cfg(windows)", only_on_windows))
            for other, req in (table or {}).items()
        ]
        deps = [it | {"features": [], "optional": False, "default_features": True} for it in deps]
        self.amend(name, version, cksum=hashlib.sha256(content).hexdigest(), deps=deps, features={})

    def amend(self, name, version, **fields):
        self.entries.setdefault((name, version), {"name": name, "vers": version}).update(fields)
        (page := self.folder / "index" / page_path(name.lower())).parent.mkdir(parents=True, exist_ok=True)
        page.write_text("".join(f"{json.dumps(it)}\n" for it in self.entries.values() if it["name"] == name))

    def file(self, name, version):
        return self.folder / f"{name}-{version}.crate"

    def lock(self, *crates, source="registry+https://example.org/rust-lang/index"):
        """The text of a Cargo.lock of these names and versions."""
        packages = [
            {"name": it["name"], "version": it["vers"], "source": source, "checksum": it["cksum"]}
            | {"dependencies": [need["name"] for need in it["deps"]]}
            for it in (self.entries[tuple(crate.split())] for crate in crates)
        ]
        return tomli_w.dumps({"version": 4, "package": packages})
