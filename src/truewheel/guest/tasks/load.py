"""Loading each module and library of a wheel, on the oldest system that its tag allows, without its package."""

from fnmatch import fnmatchcase

from .. import messages, paths
from ..formats import loader_of
from ..shell import StepFailed, only_wheel
from ..systems import site_packages


def get_ready(request: messages.Load, *, is_early: bool) -> None:
    loader_of(request.format).get_ready(request)
    for module in ("installer", "installer.destinations", "installer.sources"):
        __import__(module)


def run(request: messages.Load) -> messages.LoadReply:
    reply, prefix = messages.LoadReply(), f"{paths.JOB}/installed"
    for tried in loader_of(request.format).load(request, only_wheel(paths.WHEELS), prefix):
        path, problem, excuse, root = tried.path, tried.problem, tried.excuse, site_packages(prefix)
        name = str(path.relative_to(root if path.is_relative_to(root) else prefix))
        if problem and any(fnmatchcase(it, glob) for it in (name, path.name) for glob in request.waived):
            excuse = excuse or problem
        if excuse:
            reply.not_loaded[name] = excuse
        elif tried.may_need_requirements and request.may_ask_for_requirements:
            return messages.LoadReply(needs_requirements=True)
        elif problem:
            waiver = f'if it loads only within another program, set waive = ["load:{path.name}"]'
            raise StepFailed(f"{name} does not load: {problem}", "; ".join(filter(None, (tried.hint, waiver))))
        else:
            print(f"loaded {name}", flush=True)
            reply.loaded.append(name)
        if tried.changes_float_mode:
            reply.change_float_mode.append(name)
    return reply
