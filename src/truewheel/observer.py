"""How work reports its progress."""

from truewheel.cancellation import CancelToken


class Observer:
    """Ignores every event; the command line overrides what it shows. Any thread may call it."""

    def __init__(self) -> None:
        # Whoever watches a command can also stop it.
        self.token = CancelToken()
        # Those that it has shown.
        self.notes: list[str] = []

    def note(self, text: str) -> None:
        """Something that the person should know, and that does not stop the run."""

    def started(self, job: str, reason: str) -> None:
        """A job has no stored result that it could use."""

    def step(self, job: str, step: str) -> None:
        """A job has begun a step."""

    def ended(self, job: str, outcome: str) -> None:
        """A job needs no more work."""

    def output(self, chunk: bytes) -> None:
        """What the tests print, under `truewheel test`."""

    def work(self, label: str, done: int, total: int) -> None:
        """Steps of a part that is being built. It is over when `done` reaches `total`."""

    def transfer(self, label: str, done: int, total: int) -> None:
        """Bytes of a download or an image load. It is over when `done` reaches `total`."""
