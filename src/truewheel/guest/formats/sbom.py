"""Giving a wheel its CycloneDX bill of materials (PEP 770), and the licences of what that lists.

It is written here, with no library, because only locked code may shape a wheel's bytes.
"""

import json
import shutil
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from packaging.licenses import InvalidLicenseExpression, canonicalize_license_expression
from packaging.utils import canonicalize_name

from .. import protocol
from ..components import Component


def write_sbom(info: Path, components: Sequence[Component]) -> None:
    """`info` is the wheel's .dist-info folder."""
    name, _, version = info.stem.rpartition("-")
    purl = f"pkg:pypi/{canonicalize_name(name)}@{quote(version)}"
    entries = [_entry(component, _ship_licences(component, info)) for component in components]
    wheel = {"type": "library", "bom-ref": purl, "name": canonicalize_name(name), "version": version, "purl": purl}
    content = {
        "version": 1,
        # Without a version or a time, so that neither an upgrade nor the clock changes the wheel.
        "metadata": {"component": wheel, "tools": {"components": [{"type": "application", "name": "truewheel"}]}},
        "components": entries,
        "dependencies": [{"ref": purl, "dependsOn": [entry["bom-ref"] for entry in entries]}],
    }
    serial = uuid.uuid5(uuid.NAMESPACE_URL, json.dumps(content)).urn
    document = {"bomFormat": "CycloneDX", "specVersion": "1.6", "serialNumber": serial, **content}
    (path := info / protocol.SBOM).parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(document, indent=2) + "\n")


def _ship_licences(component: Component, info: Path) -> list[str]:
    if component.origin == "toolchain" and "vendored" not in component.included and not component.needs_notice:
        return []
    copies = []
    for name, path in component.licence_files.items():
        (copy := info / protocol.THEIR_LICENCES / component.name / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)
        copies.append(str(copy.relative_to(info.parent)))
    return copies


def _entry(component: Component, licence_files: Sequence[str]) -> dict[str, Any]:
    properties = [
        ("origin", component.origin),
        *(("included", how) for how in sorted(component.included)),
        *(("file", file) for file in sorted(set().union(*component.included.values()))),
        *(("license-file", file) for file in licence_files),
    ]
    entry = {
        "type": "library",
        "bom-ref": component.purl or component.name,
        "name": component.name,
        "version": component.version,
        "purl": component.purl,
        "hashes": component.sha256 and [{"alg": "SHA-256", "content": component.sha256}],
        "licenses": component.licence and [_licence(component.licence)],
        "properties": [{"name": f"truewheel:{name}", "value": value} for name, value in properties],
    }
    return {key: value for key, value in entry.items() if value}


def _licence(text: str) -> dict[str, Any]:
    try:
        return {"expression": canonicalize_license_expression(text)}
    except InvalidLicenseExpression:
        return {"license": {"name": text}}
