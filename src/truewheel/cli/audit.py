"""`truewheel audit`."""

import json
from dataclasses import replace
from pathlib import Path

import click

from truewheel.audit.findings import as_data, errors
from truewheel.cli import flags
from truewheel.cli.output import say, show_error, show_findings
from truewheel.errors import SettingsError
from truewheel.plan.stack import Stack, find_configs
from truewheel.settings.layers import parse_layer
from truewheel.source.project import peek_at_any

_VERSION = 1


@click.command(epilog="Example: truewheel audit wheelhouse/*.whl --json")
@click.argument("wheels", metavar="WHEEL...", nargs=-1, required=True, type=flags.PATH)
@flags.config
@flags.source_option
@click.option("--waive", metavar="CHECK[:GLOB]", multiple=True, help="Accept these findings, as the setting does.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON in place of tables.")
def audit(
    wheels: tuple[Path, ...], configs: tuple[str, ...], source: Path | None, waive: tuple[str, ...], as_json: bool
) -> int:
    """Say what wheels really need, and where they break the promise of their tags.

    It reads anyone's Linux wheels, and runs none of their code. The settings give the CPU level, the waivers and,
    for a wheel with a plain linux tag, the glibc. A label such as +avx2 selects the config of that name.
    """
    from truewheel.audit.wheel import audit_wheel

    waivers = parse_layer("--waive", {"waive": list(waive)}).values["waive"]
    status, documents = 0, []
    with peek_at_any(source) as project:
        available = find_configs(project).available()
        for wheel in wheels:
            labels = [name for name in wheel.name.partition("+")[2].partition("-")[0].split(".") if name in available]
            settings = Stack(project, [*labels, *configs]).resolve().settings
            try:
                result = audit_wheel(wheel, replace(settings, waive=(*settings.waive, *waivers)))
            except SettingsError as error:
                show_error(error)
                status = error.exit_status
                continue
            failed = errors(result.findings)
            status = max(status, int(bool(failed)))
            if as_json:
                documents.append(
                    {
                        "wheel": str(wheel),
                        "ok": not failed,
                        "policy": result.policy or None,
                        "binaries": result.binaries,
                        "findings": list(map(as_data, result.findings)),
                    }
                )
                continue
            count = f"{len(result.binaries)} {'binary' if len(result.binaries) == 1 else 'binaries'}"
            verdict = ("fails", "bold red") if failed else ("passes", "green")
            say((wheel.name, "bold"), " ", verdict, f" as {result.policy}" if result.policy else "", f" ({count})")
            show_findings(result.findings)
    if as_json:
        click.echo(json.dumps({"version": _VERSION, "wheels": documents}, indent=2))
    return status
