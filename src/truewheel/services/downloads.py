"""What the sandbox's proxy asks for: files and git repositories from the hosts in `download-hosts`.

A request waits while the host fetches, so downloads cost no further attempt. One that is refused fails as it would
without a network, and the build may go on.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from truewheel import guest
from truewheel.errors import JobError
from truewheel.fetch.downloads import Downloader, Forbidden, NotListed
from truewheel.fetch.fetcher import FetchError, Refused, Unreachable
from truewheel.guest import protocol
from truewheel.hosts import advise, endpoint, plain_address
from truewheel.limits import MOST_DOWNLOADS
from truewheel.plan.jobs import Job
from truewheel.redaction import redact
from truewheel.sandbox.answers import Answer
from truewheel.services.addresses import NO_ANSWER, Files, Unavailable
from truewheel.services.model import Replay, Scope, Service
from truewheel.services.repositories import Repositories

if TYPE_CHECKING:
    from truewheel.services.authority import Authority

# Patterns of whole addresses, and the guest's files that answer them. They need no listing and no pin.
OWN_FILES: Mapping[str, str] = {
    r"https?://(sh\.rustup\.rs(/.*)?|static\.rust-lang\.org/rustup/.*rustup-init(\.sh)?)": "wrapper/rustup-init.sh",
}
_CALLS_PROGRAMS = re.compile(r"(?<![\w.-])(curl|wget)(?![\w./-])")
_CLONES = re.compile(r"\bgit (clone|fetch|submodule)\b|git\+http")
_MOST_NAMED = 3


@dataclass(frozen=True)
class _Problem:
    text: str
    # Listing it would mend this.
    host: str = ""
    cause: FetchError | None = None


class Downloads(Service):
    name = "download"

    def __init__(self, scope: Scope) -> None:
        super().__init__(scope)
        it = scope.job.settings
        self._hosts = it.download_hosts
        self._downloader = Downloader(scope.store, self._hosts, offline=scope.pins.offline)
        self._files, self._repositories = Files(scope, self._downloader), Repositories(scope, self._downloader)
        self._asked: set[str] = set()
        # Addresses that a script could not connect to by itself. It may only have been waiting for its own server.
        self._probes: set[str] = set()
        commands = (it.before_all, it.before_build) if scope.phase == "build" else (it.before_test, it.test_command)
        has_hooks = any(commands) if scope.phase == "build" else it.before_test
        self._has_programs = bool(_CALLS_PROGRAMS.search(" ".join(commands)) or (self._hosts and has_hooks))
        # A build's root always has it.
        self._needs_git = scope.phase == "test" and bool(_CLONES.search(" ".join(commands)))

    def begin(self, job: Job) -> Job:
        self._files.used, self._repositories.used = {}, {}
        self._problems: dict[str, _Problem] = {}
        self._output = self.scope.listen()
        if self._needs_git:
            job = replace(job, settings=replace(job.settings, test_tools=(*job.settings.test_tools, "git")))
        return replace(job, runs_downloaders=self._has_programs)

    def answer(self, subject: str) -> Answer:
        match subject.split("/", 1):
            case ["setup"]:
                setup = protocol.ProxySetup(authority=self._authority.certificate.decode(), hosts=list(self._hosts))
                return Answer(msgspec.json.encode(setup))
            case ["certificate", host]:
                listed = (endpoint(f"https://{it}")[0].strip("[]") for it in self._hosts)
                return Answer(self._authority.issue([host] if host else listed))
            case ["listed", url]:
                self._probes.add(url)
                return self._guarded(url, lambda _url: Answer())
            case ["programs"] if not self._has_programs:
                self._has_programs = True
                raise Replay("a command runs curl or wget")
            case ["own", server]:
                self._problems = {url: it for url, it in self._problems.items() if not url.startswith(f"{server}/")}
            case ["refs", url]:
                return self._guarded(url, self._repositories.refs)
            case ["objects", rest] if asked := re.fullmatch(r"([0-9]{1,10})/([\w,]*)/(.*)", rest):
                serve = partial(self._repositories.objects, depth=int(asked[1]), wanted=asked[2].split(","))
                return self._guarded(asked[3], serve)
            case ["GET", url]:
                return self._own_file(url) or self._guarded(url, self._files.get)
            case [method, url]:
                return self._refuse(url, f"was sent a {method[:10]}, and a build can only download")
        return Answer(status=404)

    def review(self, error: JobError | None) -> None:
        if error and self._repositories.used:
            self._repositories.review(self._output())
        if not (error and self._problems):
            return
        advice, causes = self._advice(), [it.cause for it in self._problems.values() if it.cause]
        # That is no fault of the project's.
        for outage in (
            it for it in causes if isinstance(it, Unreachable) and self.scope.phase == "build" and not advice
        ):
            raise outage
        error.message += f"; {self._describe()}"
        error.guess = advice or next((it.hint for it in causes if isinstance(it, Refused)), "")

    def finish(self) -> None:
        outages = [*self._files.outages(), *self._repositories.outages()] if self.scope.phase == "build" else []
        for url in (it for it in outages if it in self._problems):
            raise Unreachable(
                f"{self._problems[url].text}, and the build went on without it, so the wheel may lack a feature",
                hint="try again later; to build without it, take its host out of 'download-hosts'",
            )
        for record in (*self._files.used.values(), *self._repositories.used.values()):
            self.scope.pins.keep(record)
        self._problems = {url: it for url, it in self._problems.items() if url not in self._probes}
        if self._problems:
            advice = f". If it is needed: {advice}" if (advice := self._advice()) else ""
            self.scope.note(f"the {self.scope.phase} went on without a download: {self._describe()}{advice}")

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
            why = "is not on a host in 'download-hosts'" if refusal.host else "is no address of HTTP or HTTPS"
            why = why if refusal.url == url else f"redirects to {refusal.url}, which {why}"
            return self._refuse(url, why, host=refusal.host)
        except Forbidden as refusal:
            return self._refuse(url, str(refusal))
        except Unavailable as failure:
            return replace(self._refuse(url, failure.why, cause=failure.cause), status=failure.status)

    def _refuse(self, url: str, why: str, *, host: str = "", cause: FetchError | None = None) -> Answer:
        if url not in self._problems and len(self._problems) < MOST_DOWNLOADS:
            self._problems[url] = _Problem(text := redact(f"{url} {why}"), host, cause)
            self.scope.say(f"truewheel: {text}")
        return Answer(status=NO_ANSWER)

    def _describe(self) -> str:
        texts = list(dict.fromkeys(it.text for it in self._problems.values()))
        more = [f"and {len(texts) - _MOST_NAMED} more, which the log names"] if len(texts) > _MOST_NAMED else []
        return "; ".join([*texts[:_MOST_NAMED], *more])

    def _advice(self) -> str:
        if not (lacking := [it.host for it in self._problems.values() if it.host]):
            return ""
        if self.scope.is_requirement:
            return "a requirement is built with no network and no downloads; build its wheel first, and offer that"
        return advise([*self._hosts, *lacking], is_sdist=self.scope.job.is_of_sdist)
