"""Ask, pin, replay: running one phase of a job until it has all that it asks the host for."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial, reduce
from typing import TypeVar

from truewheel.errors import JobError, LockError
from truewheel.fetch.pins import LOCK_AGAIN, LOCK_WITH_BUILD
from truewheel.pipeline.attempt import JobContext
from truewheel.sandbox.answers import Answer
from truewheel.services import SERVICES, Replay, Scope, Service
from truewheel.services.model import Phase
from truewheel.source.snapshot import Snapshot

_MOST_ATTEMPTS = 25
_T = TypeVar("_T")


def replaying(
    context: JobContext, phase: Phase, work: Callable[[JobContext], _T], source: Snapshot | None = None
) -> _T:
    """`work` must start from a clean copy each time. By default, `source` is the job's own."""
    run, say, listen = context.run, context.timeline.log.say, context.timeline.log.listen
    scope = Scope(context.job, phase, source or run.snapshot(context.job), context.pins, run.store, say, listen)
    scope = replace(scope, note=context.timeline.note, is_requirement=bool(context.chain))
    services = {name: kind(scope) for name, kind in SERVICES.items()}
    for earlier in range(_MOST_ATTEMPTS):
        job = reduce(lambda job, service: service.begin(job), services.values(), context.job)
        try:
            result = _attempt(replace(context, job=job, answerer=partial(_answer, services)), work, services)
        except Replay as replay:
            say(f"\nthe {phase} begins again, because {(reason := str(replay))}")
            continue
        except LockError as error:
            # It may be for something that a command has asked for, where a plain lock does not run that command.
            if earlier and error.hint == LOCK_AGAIN:
                error.hint = LOCK_WITH_BUILD
            raise
        for service in services.values():
            service.finish()
        return result
    raise JobError(f"the {phase} still asked for more after {_MOST_ATTEMPTS} attempts: {reason}")


def _attempt(context: JobContext, work: Callable[[JobContext], _T], services: Mapping[str, Service]) -> _T:
    try:
        result = work(context)
    except JobError as error:
        for service in services.values():
            service.review(error)
        raise
    for service in services.values():
        service.review(None)
    return result


def _answer(services: Mapping[str, Service], text: str) -> Answer:
    name, _, subject = text.partition("/")
    return services[name].answer(subject) if name in services else Answer(status=404)
