"""The actions that workflows use. All are GitHub's own, and each commit is the one that its repository's tag names."""

from truewheel.ci.export.text import Commented

ACTIONS = {
    "checkout": ("3d3c42e5aac5ba805825da76410c181273ba90b1", "v7.0.1"),
    "setup-python": ("5fda3b95a4ea91299a34e894583c3862153e4b97", "v7.0.0"),
    "cache": ("27d5ce7f107fe9357f9df03efb73ab90386fccae", "v5.0.5"),
    "upload-artifact": ("bbbca2ddaa5d8feaa63e36b76fdaad77386f024f", "v7.0.0"),
    "download-artifact": ("3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c", "v8.0.1"),
    "attest": ("1e69f48acb82d1966a394da916b4c1698aa569d6", "v4.2.2"),
}


def action(name: str, inputs: dict[str, object], condition: str = "") -> dict[str, object]:
    commit, version = ACTIONS[name]
    step = {"uses": Commented(f"actions/{name}@{commit}", version), "with": inputs}
    return {"if": f"${{{{ {condition} }}}}", **step} if condition else dict(step)
