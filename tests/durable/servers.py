"""A PostgreSQL server of the tests' own, on loopback, from the installed binaries."""

import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

PASSWORD = "s3cr3t-w0rd"


def binaries():
    """The folder that has `initdb` and `pg_ctl`, or None."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    found = debian[-1] if debian else shutil.which("initdb")
    return found and Path(found).parent


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Server:
    """With `fsync=False` it survives being killed, but not a power cut."""

    def __init__(self, fsync=False):
        has_memory = not fsync and os.path.isdir("/dev/shm") and shutil.disk_usage("/dev/shm").free > 2**30
        self.folder = Path(tempfile.mkdtemp(prefix="fsm-postgres-", dir="/dev/shm" if has_memory else None))
        self.port, self.fsync = free_port(), fsync
        self.url = f"postgresql://tester:{PASSWORD}@127.0.0.1:{self.port}/postgres"
        self._user = "nobody" if os.name == "posix" and os.geteuid() == 0 else None  # the server refuses root
        self._schemas = itertools.count()
        (self.folder / "password").write_text(PASSWORD)
        if self._user:
            for path in (self.folder, self.folder / "password"):
                shutil.chown(path, self._user)

    def __enter__(self):
        try:
            self._run("initdb", "--no-sync", "-U", "tester", "--pwfile=password", "-A", "password", "-E", "UTF8")
            with (self.folder / "data" / "postgresql.conf").open("a") as settings:
                settings.write(f"port = {self.port}\nlisten_addresses = '127.0.0.1'\nunix_socket_directories = ''\n")
                settings.write(f"fsync = {self.fsync}\nlc_messages = 'C'\npassword_encryption = md5\n")
            self.start()
        except BaseException:
            shutil.rmtree(self.folder)
            raise
        self.execute(f"ALTER ROLE tester PASSWORD '{PASSWORD}'")  # as MD5, which makes each connection cheaper
        return self

    def __exit__(self, *_):
        if (self.folder / "data" / "postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self.folder)

    def start(self):
        self._run("pg_ctl", "--wait", "--log=log", "start")

    def stop(self):
        """As in a crash: the next start has to recover."""
        self._run("pg_ctl", "--wait", "--mode=immediate", "stop")

    def new_url(self):
        """That of an empty schema."""
        schema = f"test_{next(self._schemas)}"
        self.execute(f"CREATE SCHEMA {schema}")
        return f"{self.url}?options=-csearch_path%3D{schema}"

    def execute(self, statement):
        import psycopg

        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(statement)

    def _run(self, program, *arguments):
        command = [binaries() / program, "-D", self.folder / "data", *arguments]
        done = subprocess.run(command, cwd=self.folder, user=self._user, capture_output=True, text=True)
        log = self.folder / "log"
        assert done.returncode == 0, done.stderr + (log.read_text() if log.exists() else "")
