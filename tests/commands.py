"""Running `fsm-actors` inside the test's own process."""

from typer.testing import CliRunner

from fsm_actors.cli import app


def command(*arguments, code=0):
    """Runs a command that must exit with `code`, and returns its result."""
    done = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert done.exit_code == code, done.output
    return done
