#!/usr/local/lib/yolo-tool/bin/python -I
"""Installs tools from conda-forge, with no root.

usage: yolo-tool add NAME[=VERSION]...   install into your home, for this project"""

# The launcher runs `fill`, in a sandbox with no agent, and the image's build `channel` and `commands`. Under the name of a
# well-known command, it installs that and runs it.
#
# Each version of a tool has a directory of its own. What yolo adds to that is in `.yolo/`:
#   bin/    links to the tool's own programs, without those of its dependencies
#   home/   files that it needs in the user's home
#   whole   an empty file, which is written last

import asyncio
import fcntl
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import tomllib
from dataclasses import dataclass
from pathlib import Path

import rattler
from rattler import Gateway, MatchSpec, PrefixRecord, RepoDataRecord, Version, VersionSpec, VirtualPackage
from rattler.exceptions import GatewayError, InstallerError, InvalidMatchSpecError, SolverError
from rattler.install import InstallerReporter

SHARED_STORE = Path("/yolo/tools")
# This comes before the project's tools in PATH, and the home's own store after them. So at the next start, the project's
# version of a tool wins again.
THIS_SESSION = Path("/tmp/yolo-tool")
# This comes last in PATH, and has a link to this file for each well-known command.
ON_DEMAND = Path("/usr/local/lib/yolo/on-demand")
# It is there only in a sandbox that has a link to the host.
FAVOURS_SOCKET = Path("/run/yolo/favours.socket")
# What people call some packages, and the commands of the well-known ones. The launcher fills these in from tools/src, as it puts
# this file in the image.
ALIASES: dict[str, str] = {}
COMMANDS: dict[str, str] = {}
CHANNEL = os.environ.get("YOLO_CONDA_CHANNEL") or "conda-forge"
# What users expect to come with a package. Go's is the build that can call C.
COMPANIONS = {"go": ["_go_select * cgo"], "python": ["pip"], "rust": ["rust-src"]}
# These ask for conda's C compiler, which is large and does not see the image's libraries. They get the image's.
USE_THE_IMAGES_COMPILER = {"go", "ruby", "rust"}
COMPILER = re.compile(r"(binutils|gcc|gfortran|gxx|kernel-headers|sysroot)(_impl)?_linux|lib(gcc|stdcxx)-devel_")
# `registries.sh` asks each of these where it downloads from.
PACKAGE_MANAGERS = {"deno", "dotnet-sdk", "go", "gradle", "maven", "poetry", "ruby", "rust", "uv"}


class NoSuchVersion(Exception):
    pass


class Unreachable(Exception):
    pass


@dataclass
class Tool:
    directory: Path
    version: str


def say(text: str) -> None:
    print(f"yolo: {text}", file=sys.stderr, flush=True)


def as_spec(versions: str) -> str:
    """People write 17 for any 17.x."""
    return f"{versions}.*" if re.fullmatch(r"[0-9]+(\.[0-9]+)*", versions) else versions


def is_whole(directory: Path) -> bool:
    return (directory / ".yolo/whole").exists()


def link(path: Path, target: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.symlink_to(target)


def finish(directory: Path, programs: list[Path]) -> None:
    for program in programs:
        link(directory / ".yolo/bin" / program.name, program)
    (directory / ".yolo").mkdir(exist_ok=True)
    subprocess.run(["sync", "--file-system", directory], check=True)
    (directory / ".yolo/whole").touch()


class Progress(InstallerReporter):
    """Prints a line for each 50 MB."""

    def __init__(self) -> None:
        self.downloads: list[int] = []
        self.said = 0

    def on_download_start(self, cache_entry: int) -> int:
        self.downloads.append(0)
        return len(self.downloads) - 1

    def on_download_progress(self, download_idx: int, progress: int, total: int | None) -> None:
        self.downloads[download_idx] = progress
        if sum(self.downloads) // 1_000_000 >= self.said + 50:
            self.said += 50
            say(f"  {self.said} MB so far")


class Store:
    def __init__(self, path: Path) -> None:
        path.mkdir(parents=True, exist_ok=True)
        self.path = path
        self.lock = (path / "lock").open("w")
        fcntl.flock(self.lock, fcntl.LOCK_EX)
        self.gateway = Gateway(cache_dir=path / "cache/index")
        # A tool that needs Java or Python gets the project's, and not a second.
        self.earlier: list[Path] = []

    def from_conda(self, package: str, versions: str) -> Tool:
        records = self.solve(package, versions)
        own = next(record for record in records if record.name.normalized == package)
        tool = Tool(self.path / f"conda-{package}-{own.version}", str(own.version))
        if is_whole(SHARED_STORE / tool.directory.name):
            return Tool(SHARED_STORE / tool.directory.name, tool.version)
        if is_whole(tool.directory):
            return tool

        if package in USE_THE_IMAGES_COMPILER:
            records = [record for record in records if not COMPILER.match(record.name.normalized)]
        say(f"installing {package} {tool.version} (up to {sum(record.size or 0 for record in records) / 1e6:.0f} MB)")
        shutil.rmtree(tool.directory, ignore_errors=True)
        cache = self.path / "cache/packages"
        progress = Progress()  # type: ignore[abstract]  # The methods that it lacks do nothing by default.
        try:
            asyncio.run(
                rattler.install(
                    records, tool.directory, cache, execute_link_scripts=False, show_progress=False, reporter=progress
                )
            )
        except InstallerError as error:
            raise Unreachable(error) from error
        adapt(package, tool)
        finish(tool.directory, own_programs(package, tool.directory))
        return tool

    def solve(self, package: str, versions: str) -> list[RepoDataRecord]:
        stored = {record.name.normalized: record for earlier in self.earlier[::-1] for record in packages_in(earlier)}
        try:
            return asyncio.run(
                rattler.solve(
                    [CHANNEL],
                    [MatchSpec(f"{package}[version='{as_spec(versions)}']"), *COMPANIONS.get(package, [])],
                    self.gateway,
                    locked_packages=[record for name, record in stored.items() if name != package],
                    virtual_packages=VirtualPackage.detect(),
                )
            )
        except (InvalidMatchSpecError, SolverError) as error:
            raise NoSuchVersion(error) from error
        except GatewayError as error:
            raise Unreachable(error) from error

    def from_npm(self, package: str, versions: str) -> Tool:
        """A project pins its package manager to one release, and only npm's registry has them all."""
        with tempfile.TemporaryDirectory(dir=self.path) as scratch:
            draft = Path(scratch, "draft")
            install = ["npm", "install", "--global", "--prefix", str(draft), "--ignore-scripts", "--fetch-retries=0"]
            install.append(f"{package}@{versions}")
            npm = subprocess.run(install, cwd="/", capture_output=True, text=True, check=False)
            if npm.returncode != 0:
                raise (NoSuchVersion if re.search("ETARGET|E404", npm.stderr) else Unreachable)(npm.stderr)
            version = json.loads((draft / "lib/node_modules" / package / "package.json").read_text())["version"]
            tool = Tool(self.path / f"npm-{package.replace('/', '-')}-{version}", version)
            if not is_whole(tool.directory):
                say(f"installing {package} {version}")
                shutil.rmtree(tool.directory, ignore_errors=True)
                draft.rename(tool.directory)
                finish(tool.directory, list((tool.directory / "bin").iterdir()))
        return tool

    def newest_stored(self, source: str, package: str, versions: str) -> Tool | None:
        start = f"{source}-{package.replace('/', '-')}-"
        directories = [*self.path.glob(f"{start}[0-9]*"), *SHARED_STORE.glob(f"{start}[0-9]*")]
        stored = [Tool(directory, directory.name.removeprefix(start)) for directory in directories]
        # npm's ranges differ from conda's in their punctuation alone.
        spec = VersionSpec(as_spec(versions.replace(" <", ",<").replace(" || ", "|")))
        matching = [tool for tool in stored if is_whole(tool.directory) and spec.matches(Version(tool.version))]
        return max(matching, key=lambda tool: Version(tool.version), default=None)

    def install(self, source: str, package: str, choices: list[str]) -> tuple[int, Tool]:
        """Returns the first of the `choices` of versions that can be had."""
        for number, versions in enumerate(choices):
            try:
                return number, (self.from_npm if source == "npm" else self.from_conda)(package, versions)
            except NoSuchVersion:
                continue
        raise NoSuchVersion(f"{'npm' if source == 'npm' else 'conda-forge'} has no {package} {choices[0]}")


def packages_in(directory: Path) -> list[PrefixRecord]:
    return [PrefixRecord.from_path(path) for path in directory.glob("conda-meta/*.json")]


def own_programs(package: str, directory: Path) -> list[Path]:
    installed = {record.name.normalized: record for record in packages_in(directory)}

    def programs_of(names: list[str]) -> list[Path]:
        files = [file for name in names if name in installed for file in installed[name].files]
        return [directory / file for file in files if file.parent == Path("bin")]

    if package == "dotnet-sdk":
        return [directory / "lib/dotnet/dotnet"]
    # Some packages only name others.
    dependencies = [dependency.split()[0] for dependency in installed[package].depends]
    return programs_of([package, *COMPANIONS.get(package, [])]) or programs_of(dependencies)


def adapt(package: str, tool: Tool) -> None:
    # Java keeps its own list of CAs. yolo-init adds the proxy's to the system's.
    for own_list in tool.directory.glob("**/lib/security/cacerts"):
        link(own_list, Path("/etc/ssl/certs/java/cacerts"))
    # This would have gems installed into the store.
    (tool.directory / "etc/gemrc").unlink(missing_ok=True)
    # Python can't write its bytecode into the store later, and would compile each module at every start.
    for library in tool.directory.glob("lib/python3.*/os.py"):
        if not library.parent.is_symlink():
            python = tool.directory / "bin/python3"
            subprocess.run([python, "-W", "ignore", "-m", "compileall", "-qq", "-j0", library.parent], check=False)
    # Each tool has a directory of its own, so aclocal would not find libtool's macros.
    for macros in tool.directory.glob("share/aclocal/*.m4"):
        link(tool.directory / ".yolo/home/.local/share/aclocal" / macros.name, macros)
    if package == "nodejs":
        # node-gyp downloads Node's headers unless its cache has them, with a layout that is as new as its own.
        cache = tool.directory / ".yolo/home/.cache/node-gyp" / tool.version
        link(cache / "include", tool.directory / "include")
        (cache / "installVersion").write_text("999\n")


def registries(package: str, directories: list[Path]) -> tuple[list[str], bool]:
    """Asks a package manager where it downloads from, and tells whether its answer is whole. It is in the first of the
    `directories`, and may need the others."""
    if package not in PACKAGE_MANAGERS:
        return [], True
    path = [*(f"{directory}/.yolo/bin" for directory in directories), os.environ["PATH"], f"{directories[0]}/bin"]
    ask = ["bash", "/usr/local/lib/yolo/registries.sh", package.removesuffix("-sdk")]
    answer = subprocess.run(ask, env={**os.environ, "PATH": ":".join(path)}, capture_output=True, text=True, check=True)
    is_complete = "yolo-warning:" not in answer.stderr
    if not is_complete:
        say(f"{package} did not name all the hosts that it downloads from. It is asked again in an hour")
    hosts: list[str] = tomllib.loads(answer.stdout)["network"]["registries"]
    return hosts, is_complete


def answer(store: Store, source: str, package: str, versions: list[str], exact: int) -> dict[str, object] | None:
    """Returns None if a later try may go better."""
    try:
        choice, tool = store.install(source, package, versions)
    except NoSuchVersion as error:
        return {"missing": str(error)}
    except Unreachable as error:
        stored = next(filter(None, (store.newest_stored(source, package, each) for each in versions[:exact])), None)
        if stored is None:
            is_full = shutil.disk_usage(store.path).free < 500_000_000
            say(f"can't download {package}: {'the disk is full' if is_full else str(error).strip().splitlines()[0]}")
            return None
        choice, tool = 0, stored
    hosts, is_complete = registries(package, [tool.directory, *store.earlier])
    found = {"directory": str(tool.directory), "version": tool.version, "is_exact": choice < exact, "registries": hosts}
    return {"installed": {**found, "has_all_registries": is_complete}}


def fill(requests: Path) -> None:
    """Answers each of the launcher's requests with a file, which launcher/src/state/tools.rs reads."""
    store = Store(SHARED_STORE)
    (store.path / "answers").mkdir(exist_ok=True)
    for key, request in json.loads(requests.read_text()):
        path = store.path / "answers" / key
        if not path.exists():
            outcome = answer(store, **request)
            if outcome is None:
                continue
            path.with_suffix(".new").write_text(json.dumps({"version": 1, "outcome": outcome}))
            path.with_suffix(".new").rename(path)
        if installed := json.loads(path.read_text())["outcome"].get("installed"):
            store.earlier.append(Path(installed["directory"]))


def from_host(source: str, package: str, versions: str, store: Store) -> Tool | None:
    """Has the host open the registries of a well-known package, for which it installs that in the shared store."""
    is_for_the_store = package in COMMANDS and versions == "*" and SHARED_STORE.is_mount()
    if not (FAVOURS_SOCKET.exists() and (package in PACKAGE_MANAGERS or is_for_the_store)):
        return None
    say(f"getting {package}")
    if subprocess.run(["/usr/local/bin/yolo-init", "favour", "install", package], check=False).returncode != 0:
        return None
    return store.newest_stored(source, package, versions) if versions == "*" else None


def add(wanted: list[str]) -> None:
    home = Path.home()
    store = Store(home / ".local/share/yolo-tool")
    for text in wanted:
        parsed = re.fullmatch(r"([a-z0-9_][a-z0-9_.+-]*)(?:[=@]=?([0-9][\w.*]*)|([<>][\w.*,<>=]+))?", text.lower())
        if not parsed:
            sys.exit(f"yolo: {text!r} is not NAME or NAME=VERSION, such as postgresql=17")
        name, version, bounds = parsed.groups()
        package = ALIASES.get(name, name)
        source, versions = "npm" if package == "pnpm" else "conda", version or bounds or "*"
        try:
            tool = from_host(source, package, versions, store) or store.install(source, package, [versions])[1]
        except (NoSuchVersion, Unreachable) as error:
            sys.exit(f"yolo: can't install {text}: {error}")
        own = sorted(tool.directory.glob(".yolo/bin/*"))
        # The programs of its dependencies must not replace others.
        more = [program for program in tool.directory.glob("bin/*") if not shutil.which(program.name)]
        for program in more + own:
            link(store.path / "bin" / program.name, program)
            if str(THIS_SESSION) in os.get_exec_path():
                link(THIS_SESSION / program.name, program)
        if (tool.directory / ".yolo/home").exists():
            subprocess.run(["cp", "-RPfT", tool.directory / ".yolo/home", home], check=True)
        say(f"{package} {tool.version} is ready, with: {' '.join(program.name for program in own) or 'no programs'}")


def install_and_run(command: str, environment: dict[str, str]) -> None:
    installed = Path.home() / ".local/share/yolo-tool/bin" / command
    if not installed.exists():
        packages = [package for package, commands in COMMANDS.items() if command in commands.split()]
        # A script may read all that the command prints, as configure does with `bison --version 2>&1`.
        output = sys.stderr if sys.stderr.isatty() else subprocess.PIPE
        words = [str(Path(__file__).resolve()), "add", *packages]
        done = subprocess.run(words, stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.STDOUT, check=False)
        if done.returncode != 0:
            sys.stderr.buffer.write(done.stdout or b"")
            sys.exit(127)
    # Python ignores these signals, and the command would inherit that.
    for number in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(number, signal.SIG_DFL)
    os.execve(installed, [str(installed), *sys.argv[1:]], environment)


callers_environment = dict(os.environ)
os.environ["PATH"] = ":".join(directory for directory in os.get_exec_path() if directory != str(ON_DEMAND))
match sys.argv[1:]:
    case _ if (called := Path(sys.argv[0]).name) in " ".join(COMMANDS.values()).split():
        install_and_run(called, callers_environment)
    case ["commands"]:
        for called in " ".join(COMMANDS.values()).split():
            link(ON_DEMAND / called, Path(sys.argv[0]))
    case ["add", *wanted] if wanted:
        add(wanted)
    case ["fill", file]:
        fill(Path(file))
    case ["channel"]:
        print(rattler.Channel(CHANNEL).base_url)
    case _:
        sys.exit(__doc__)
