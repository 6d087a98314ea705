import platform
import unittest

from sample import _native


class Check(unittest.TestCase):
    def test_the_build_saw_this_machine(self):
        assert _native.probed == _native.processor == platform.machine()

    def test_exceptions_are_translated(self):
        with self.assertRaisesRegex(ValueError, "as asked"):  # noqa: PT027
            _native.fail()


unittest.main()
