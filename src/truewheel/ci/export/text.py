"""A pipeline's document as YAML that people can read."""

import re
from typing import Any

import yaml

_TEXT = "tag:yaml.org,2002:str"


class Commented(str):
    comment: str

    def __new__(cls, text: str, comment: str) -> "Commented":
        made = super().__new__(cls, text)
        made.comment = comment
        return made


class OneLine(dict[str, Any]):
    pass


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_str(self, data: str) -> yaml.ScalarNode:
        # The services' parsers take more for a number than this library does, and a block would swallow a blank line.
        style = "'" if re.fullmatch(r"[-+.]?\d[\w.+-]*", data) else '"' if data.endswith("\n\n") else None
        return self.represent_scalar(_TEXT, data, style=style or ("|" if "\n" in data else None))

    def process_scalar(self) -> None:
        super().process_scalar()
        if isinstance(value := getattr(self.event, "value", None), Commented):
            self.stream.write(f" # {value.comment}")


_Dumper.add_representer(str, _Dumper.represent_str)
_Dumper.add_representer(Commented, _Dumper.represent_str)
_Dumper.add_representer(OneLine, lambda dumper, data: dumper.represent_mapping("tag:yaml.org,2002:map", data, True))


def as_yaml(document: dict[str, Any]) -> str:
    text = yaml.dump(document, Dumper=_Dumper, sort_keys=False, width=1 << 20)
    head, mark, jobs = re.sub(r"(?m)^(?=[^\s-].*:$)", "\n", text).partition("\njobs:\n")
    return head + mark + re.sub(r"\n(?=  [\w-]+:\n)", "\n\n", jobs)
