"""The meter that the soak and the benchmarks rely on."""

import sys

from tests.support.usage import metered


def test_a_commands_memory_is_its_own_and_not_its_starters():
    ballast = b"x" * 120_000_000
    with metered([sys.executable, "-c", "print(len(b'x' * 50_000_000)); exit(3)"]) as command:
        assert command.stdout.read() == b"50000000\n"
    assert command.returncode == 3
    assert 50 < command.megabytes < len(ballast) / 10**6
