"""Run a command where it can write only the clone, and reach no network, home folder or secret."""

import os
import secrets
import shutil
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Protocol

import psutil
import trio

from henchmen.config.settings import SandboxSettings
from henchmen.supervisors.commands import Ran, run_command

MAX_OUTPUT_BYTES = 4_000_000
MAX_PROCESSES = 512
MAX_FILE_BYTES = 2**30
SCRATCH_BYTES = 2**29
WATCH_S = 0.1
PROBE_S = 30.0
MIB = 2**20

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store")
_ETC = ("alternatives", "group", "ld.so.cache", "ld.so.conf", "ld.so.conf.d", "localtime", "passwd")
_ENV = {"HOME": "/tmp", "LANG": "C.UTF-8", "CI": "1", "PYTHONDONTWRITEBYTECODE": "1"}
_HOW = "Install bubblewrap 0.8 or later (Linux), or podman or Docker with the image that sandbox.image names"


class NoSandbox(Exception):
    pass


class Sandbox(Protocol):
    async def run(self, command: Sequence[str], seconds: float) -> Ran:
        """With both streams in `out`. However it ends, so does all that it started."""


async def open_sandbox(settings: SandboxSettings, work: Path, origin: Path | None) -> Sandbox:
    """The first kind that works. `origin` is the repository whose toolchain the clone may use."""
    problems = []
    for kind in ("bubblewrap", "podman", "docker") if settings.kind == "auto" else (settings.kind,):
        if program := await trio.to_thread.run_sync(shutil.which, "bwrap" if kind == "bubblewrap" else kind):
            maker = Bubblewrap if kind == "bubblewrap" else Container
            sandbox: Sandbox = await trio.to_thread.run_sync(maker, program, settings, work, origin)
            if not (tried := await sandbox.run(["true"], PROBE_S)).code:
                return sandbox
            problems.append(f" {kind} said: {' '.join(tried.out.decode(errors='replace').split())[:200]}")
    raise NoSandbox(f"Commands are refused, since there is no sandbox to run them in. {_HOW}.{''.join(problems)}")


class Bubblewrap:
    def __init__(self, program: str, settings: SandboxSettings, work: Path, origin: Path | None) -> None:
        """Blocking. The clone takes its origin's path, so that an editable install there imports the clone's code."""
        self._memory = settings.memory_mb * MIB
        inside, tools = str(origin or "/workspace"), _toolchain(settings, origin)
        path = [
            *(str(each / "bin") for each in tools),
            f"{inside}/node_modules/.bin",
            "/usr/local/bin",
            "/usr/bin",
            "/bin",
        ]
        words = [program, "--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL"]
        words += ["--die-with-parent", "--new-session", "--clearenv", "--proc", "/proc", "--dev", "/dev"]
        for scratch in ("/tmp", "/dev/shm"):
            words += ["--size", str(SCRATCH_BYTES), "--tmpfs", scratch]
        for each in (*_SYSTEM, *(f"/etc/{name}" for name in _ETC)):
            words += ["--ro-bind-try", each, each]
        # A toolchain may hold the repository, or lie inside it.
        mounts = [("--bind", str(work), inside), *(("--ro-bind", str(each), str(each)) for each in tools)]
        words += [word for mount in sorted(mounts, key=lambda mount: len(mount[2])) for word in mount]
        for name, value in (_ENV | {"PATH": ":".join(path)}).items():
            words += ["--setenv", name, value]
        cores = sorted(os.sched_getaffinity(0), key=lambda _: secrets.randbits(16))[: settings.cpus]
        words += ["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", inside, "--"]
        limits = [f"--data={self._memory}", f"--fsize={MAX_FILE_BYTES}", "--core=0"]
        self._words = [*words, "taskset", "--cpu-list", ",".join(map(str, cores)), "prlimit", *limits, "--"]

    async def run(self, command: Sequence[str], seconds: float) -> Ran:
        words = [*self._words, *command]
        return await run_command(words, seconds=seconds, limit=MAX_OUTPUT_BYTES, env={}, merged=True, watch=self._watch)

    async def _watch(self, pid: int) -> str:
        """The kernel limits each process. Their sum is checked here, since a user may have no cgroup to make."""
        while True:
            await trio.sleep(WATCH_S)
            if over := await trio.to_thread.run_sync(self._over, pid):
                return over

    def _over(self, pid: int) -> str | None:
        used = 0
        with suppress(psutil.Error):
            processes = psutil.Process(pid).children(recursive=True)
            if len(processes) > MAX_PROCESSES:
                return "processes"
            for each in processes:
                with suppress(psutil.Error):
                    used += each.memory_info().rss
        return "memory" if used > self._memory else None


def _toolchain(settings: SandboxSettings, origin: Path | None) -> list[Path]:
    """The folders named in the settings, the repository's own environment and packages, and else this Python."""
    own = [origin / name for name in (".venv", "venv", "node_modules")] if origin else []
    own = [each for each in own if each.is_dir() and not each.is_symlink()]
    pythons = [each for each in own if (each / "pyvenv.cfg").is_file()] or [Path(sys.prefix)]
    # An environment's python is a link to the one that it was made from, perhaps by way of another.
    links = [each / "bin" / name for each in pythons for name in ("python", "python3")]
    targets = [each.parent / each.readlink() for each in links if each.is_symlink()] + [
        each.resolve() for each in links
    ]
    bases = [each.parent.parent for each in targets if any(each.parent.parent.glob("lib/python3*/os.py"))]
    found = [*(Path(each).expanduser() for each in settings.readable), *own, *pythons, *bases]
    home = Path.home().resolve()
    narrow = (each for each in found if each.is_dir() and each.resolve() not in (home / ".local", home, *home.parents))
    return [each for each in dict.fromkeys(narrow) if each != origin and not each.is_relative_to("/usr")]


class Container:
    def __init__(self, program: str, settings: SandboxSettings, work: Path, origin: Path | None) -> None:
        self._program = program
        words = ["run", "--rm", "--pull=never", "--network=none", "--cap-drop=ALL", "--security-opt=no-new-privileges"]
        words += [f"--memory={settings.memory_mb}m", f"--memory-swap={settings.memory_mb}m", f"--cpus={settings.cpus}"]
        words += [f"--pids-limit={MAX_PROCESSES}", "--read-only", f"--tmpfs=/tmp:size={SCRATCH_BYTES},exec"]
        words += [f"--volume={work}:/workspace", "--workdir=/workspace", "--entrypoint="]
        words += [f"--env={name}={value}" for name, value in _ENV.items()]
        if Path(program).stem == "podman":
            words.append("--http-proxy=false")  # it would pass on proxy variables, which may hold a password
        elif hasattr(os, "getuid"):
            words.append(f"--user={os.getuid()}:{os.getgid()}")  # so that what it writes is ours
        self._words, self._image = words, settings.image

    async def run(self, command: Sequence[str], seconds: float) -> Ran:
        name, ran = f"henchmen-{secrets.token_hex(8)}", None
        try:
            words = [self._program, *self._words, f"--name={name}", self._image, *command]
            ran = await run_command(words, seconds=seconds, limit=MAX_OUTPUT_BYTES, merged=True)
            return ran
        finally:
            # A container outlives the command that started it.
            if ran is None or ran.stopped:
                with trio.CancelScope(shield=True):
                    for verb in (["kill"], ["rm", "--force"]):
                        await run_command([self._program, *verb, name], seconds=PROBE_S, limit=MAX_OUTPUT_BYTES)
