"""What the sandbox's proxy asks for: files and git repositories from the hosts in `download-hosts`.

A request waits while the host fetches, so downloads cost no further attempt. One that is refused fails as it would
without a network, and the build may go on.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from truewheel import guest
from truewheel.errors import JobError
from truewheel.fetch.downloads import Downloader, NotListed
from truewheel.fetch.fetcher import Unreachable
from truewheel.guest import protocol
from truewheel.hosts import plain_address, setting_line
from truewheel.limits import MOST_DOWNLOADS
from truewheel.plan.jobs import Job
from truewheel.redaction import redact
from truewheel.sandbox.answers import Answer
from truewheel.services.files import NO_ANSWER, Files
from truewheel.services.model import Replay, Scope, Service

if TYPE_CHECKING:
    from truewheel.services.authority import Authority

# Patterns of whole addresses, and the guest's files that answer them. They need no listing and no pin.
OWN_FILES: Mapping[str, str] = {}
_CALLS_PROGRAMS = re.compile(r"\b(curl|wget)\b")
_MOST_NAMED = 3


class Downloads(Service):
    name = "download"

    def __init__(self, scope: Scope) -> None:
        super().__init__(scope)
        it = scope.job.settings
        self._hosts = it.download_hosts
        self._downloader = Downloader(scope.store, self._hosts, offline=scope.pins.offline)
        self._files = Files(scope, self._downloader)
        self._asked: set[str] = set()
        hooks = it.before_all + " " + it.before_build if scope.phase == "build" else it.before_test
        self._has_programs = bool(_CALLS_PROGRAMS.search(hooks) or (self._hosts and hooks.strip()))

    def begin(self, job: Job) -> Job:
        self._files.used.clear()
        # What went wrong with each address, and the hosts that would mend some of that.
        self._problems: dict[str, str] = {}
        self._lacking: dict[str, str] = {}
        return replace(job, runs_downloaders=self._has_programs)

    def answer(self, subject: str) -> Answer:
        match subject.split("/", 1):
            case ["setup"]:
                setup = protocol.ProxySetup(authority=self._authority.certificate.decode(), hosts=list(self._hosts))
                return Answer(msgspec.json.encode(setup))
            case ["certificate", hosts]:
                return Answer(self._authority.issue(hosts.split()))
            case ["programs"] if not self._has_programs:
                self._has_programs = True
                raise Replay("a command runs curl or wget")
            case ["own", server]:
                for url in [it for it in self._problems if it.startswith(f"{server}/")]:
                    del self._problems[url]
                    self._lacking.pop(url, None)
            case ["GET", url]:
                return self._own_file(url) or self._guarded(url, self._file)
            case [method, url]:
                return self._refuse(url, f"was sent a {method[:10]}, and a build can only download")
        return Answer(status=404)

    def review(self, error: JobError | None) -> None:
        if error and self._problems:
            failures = [it for url, it in self._files.failures.items() if url in self._problems]
            outage = next((it for it in failures if isinstance(it, Unreachable)), None)
            if outage and not self._lacking and self.scope.phase == "build":
                raise outage
            error.message += f"; {self._describe()}"
            error.hint = self._advice() or next((it.hint for it in failures if it.status in (401, 403)), error.hint)

    def finish(self) -> None:
        for record in self._files.used.values():
            self.scope.pins.keep(record)
        if self._problems:
            advice = f". If it is needed: {self._advice()}" if self._lacking else ""
            self.scope.note(redact(f"the {self.scope.phase} went on without a download: {self._describe()}{advice}"))

    @cached_property
    def _authority(self) -> "Authority":
        from truewheel.services.authority import Authority

        return Authority()

    def _own_file(self, url: str) -> Answer | None:
        name = next((name for pattern, name in OWN_FILES.items() if re.fullmatch(pattern, url)), None)
        return Answer(Path(guest.__file__).parent / name) if name else None

    def _guarded(self, url: str, serve: Callable[[str], Answer]) -> Answer:
        try:
            self._downloader.check(url)
            self._asked.add(url := plain_address(url))
            if len(self._asked) > MOST_DOWNLOADS:
                raise JobError(f"its commands asked for more than {MOST_DOWNLOADS:,} downloads, which is the limit")
            return serve(url)
        except NotListed as refusal:
            if refusal.host and len(self._lacking) < MOST_DOWNLOADS:
                self._lacking[url] = refusal.host
            why = "is not on a host in 'download-hosts'" if refusal.host else "is no address of HTTP or HTTPS"
            if not refusal.url:
                return self._refuse(url, "came through a redirect to a host that is no longer in 'download-hosts'")
            return self._refuse(url, why if refusal.url == url else f"redirects to {refusal.url}, which {why}")

    def _file(self, url: str) -> Answer:
        if (answer := self._files.get(url)).status == 200:
            return answer
        what = "gave no answer" if answer.status == NO_ANSWER else f"answered {answer.status}"
        refusal = self._refuse(
            url, what if url in self._files.failures else f"{what} when it was pinned, and --refresh asks again"
        )
        return replace(refusal, status=answer.status)

    def _refuse(self, url: str, why: str) -> Answer:
        problem = redact(f"{url} {why}")
        if url not in self._problems and len(self._problems) < MOST_DOWNLOADS:
            self._problems[url] = problem
            self.scope.say(f"truewheel: {problem}")
        return Answer(status=NO_ANSWER)

    def _describe(self) -> str:
        problems = list(dict.fromkeys(self._problems.values()))
        more = [f"and {len(problems) - _MOST_NAMED} more, which the log names"] if len(problems) > _MOST_NAMED else []
        return "; ".join([*problems[:_MOST_NAMED], *more])

    def _advice(self) -> str:
        if not self._lacking:
            return ""
        if self.scope.is_requirement:
            return "a requirement is built with no network and no downloads; build its wheel first, and offer that"
        place = "a file of your own that --config names" if self.scope.job.is_of_sdist else "[tool.truewheel]"
        line = setting_line([*self._hosts, *self._lacking.values()])
        return f"a sandbox has no network, but truewheel can fetch and pin its downloads. Add to {place}: {line}"
