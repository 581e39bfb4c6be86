"""Finds everything that decides the object of a compile command.

The job's own preprocessor says which headers a source includes. So a header that newly shadows another is noticed, and
no list of files is taken from another job.
"""

from __future__ import annotations

import contextlib
import glob
import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Mapping, Sequence

from ._compile_command import CompileCommand, FixedNames, check_options
from ._cpu import cpu_features
from ._files import file_digest, file_version
from ._patching import NotServed

# The line and the file, and where a file is entered the flag 1, with 3 for a system header. A leading newline is faster
# to find than ^.
_LINE_MARKER = re.compile(rb'\n# (\d+) "(.*)"( 1(?: 3)?)?')
_ASSEMBLER_INCLUDE = re.compile(rb'\.(?i:incbin\b|include\s*\\?")')
_PRECOMPILED_HEADER = re.compile(rb'\n#pragma GCC pch_preprocess "(.*)"')
_MARKED_BY_CLANG = b"<command line>"

_PRECOMPILED = "The build may use the precompiled header {}, which kcache cannot check."
_COMPILER_CACHES = ("ccache", "sccache")

# See client/dropin/nvcc/preprocessed.h.
_SAVE_VARIABLE = "KCACHE_SAVE_PREPROCESSED"
_USE_VARIABLE = "KCACHE_USE_PREPROCESSED"

# These change a compile after the preprocessor. nvcc.profile adds those of the second line to nvcc's stages, which
# read the rest themselves: see tool_variables in client/dropin/nvcc/stage.c.
_VARIABLES = (
    *("CCC_OVERRIDE_OPTIONS", "COMPILER_PATH", "GCC_EXEC_PREFIX"),
    *("CUDAFE_FLAGS", "NVVM_FLAGS", "OCG_FLAGS", "OPENCC_FLAGS", "PTXAS_FLAGS"),
    *("NV_NVVM_VERSION", "NVVM_IR_VER_CHK", "NVVMCCWIZ", "LLVM_OVERRIDE_PRODUCER"),
    *("EDG_BASE", "EDG_MODULES_PATH", "DUMP_KNOBS_TO_FILE", "CAN_FINALIZE_DEBUG"),
)

# What nvcc runs or reads after the preprocessor, from the directory that it is in.
_NVCC_FILES = (
    *("nvcc", "nvcc.profile", "cudafe++", "ptxas", "fatbinary"),
    *("../nvvm/bin/cicc", "../nvvm/libdevice/*.bc"),
)

# The host code that nvcc generates includes these, so the preprocessor does not show them.
_NVCC_HEADERS = ("crt/host_runtime.h", "fatbinary_section.h")


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


class Shell:
    """Runs programs in the directory and the environment of a build."""

    def __init__(self, directory: str, environment: Mapping[str, str]) -> None:
        self.directory = directory
        self.environment = environment

    def path(self, name: str) -> str:
        return os.path.join(self.directory, name)

    def which(self, name: str) -> str | None:
        return shutil.which(self.path(name) if "/" in name else name, path=self.environment.get("PATH"))

    def output(self, words: Sequence[str], **variables: str) -> str:
        return os.fsdecode(self._run(words, variables).stdout)

    def messages(self, words: Sequence[str]) -> str:
        return os.fsdecode(self._run(words, {"LC_ALL": "C"}).stderr)

    def _run(self, words: Sequence[str], variables: Mapping[str, str]) -> subprocess.CompletedProcess[bytes]:
        done = subprocess.run(
            words,
            cwd=self.directory,
            env={**self.environment, **variables},
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
        if done.returncode:
            raise NotServed(f"{words[0]} failed when kcache asked it for the inputs of a build.")
        return done


def locate_compiler(shell: Shell, name: str) -> str:
    path = shell.which(name)
    if not path:
        raise NotServed(f"The compiler {name} was not found.")
    program = os.path.basename(os.path.realpath(path))
    if program in _COMPILER_CACHES:  # A job stores only what it compiled itself.
        raise NotServed(f"The build runs through {program}, so kcache leaves the host compiler's work to that.")
    return path


def identify_compilers(shell: Shell, commands: Sequence[CompileCommand]) -> list[dict[str, str]]:
    """Returns the identities for each command. Each compiler is asked once."""
    known: dict[tuple[str, ...], dict[str, str]] = {}
    identities = []
    for command in commands:
        host = command.host_compiler(shell.environment) if command.is_nvcc else command.compiler
        options = command.option_parts() if command.is_nvcc else command.options
        prefixes = [f"-B{prefix}" for prefix in re.findall(r"(?:^|\0)-B\0?([^\0]+)", "\0".join(options))]
        key = (command.compiler, host, *prefixes)
        if key not in known and command.is_nvcc:
            known[key] = _identify_nvcc(shell, command.compiler, host, prefixes)
        elif key not in known:
            known[key] = {"compiler": _identify_host(shell, host, prefixes)}
        identities.append(known[key])
    return identities


def _identify_host(shell: Shell, name: str, prefixes: Sequence[str]) -> str:
    """The driver may be a wrapper, so it is also asked for its version and for the programs that it runs."""
    driver = [locate_compiler(shell, name), *prefixes]
    version = shell.output([*driver, "--version"], LC_ALL="C")
    if not re.search("Free Software Foundation|clang version", version):
        raise NotServed(f"{name} is not GCC, Clang or nvcc, which are the compilers that kcache knows.")
    names = [shell.output([*driver, f"-print-prog-name={part}"]) for part in ("cc1", "cc1plus", "as")]
    programs = filter(None, [driver[0], *(shell.which(part.strip()) for part in names)])
    return digest([version.partition("\n")[0], _implicit_options(shell, driver), *map(file_digest, programs)])


def _implicit_options(shell: Shell, driver: Sequence[str]) -> list[str]:
    """Those that a wrapper, a specs file or a configuration file adds. Paths are left out, as they differ by job."""
    plan = shell.messages([*driver, "-###", "-c", "-x", "c++", os.devnull, "-o", "kcache.o"])
    words = [word for line in plan.splitlines() if line.startswith(" ") for word in shlex.split(line)]
    check_options(words)
    return [word for word in words if "/" not in word]


def _identify_nvcc(shell: Shell, name: str, host: str, prefixes: Sequence[str]) -> dict[str, str]:
    """nvcc finds its programs beside the link that started it, and looks there first for the host's compiler too."""
    path = locate_compiler(shell, name)
    directory = os.path.dirname(path)
    if not os.path.exists(os.path.join(directory, "nvcc.profile")):
        directory = os.path.dirname(os.path.realpath(path))
    found = [sorted(glob.glob(os.path.join(glob.escape(directory), pattern))) for pattern in _NVCC_FILES]
    if not all(found):
        raise NotServed(f"{name} is not in a CUDA toolkit. If it is a wrapper, set CUDA_HOME to the toolkit.")
    search_path = os.pathsep.join([directory, shell.environment.get("PATH", os.defpath)])
    return {
        "compiler": _identify_host(Shell(shell.directory, {**shell.environment, "PATH": search_path}), host, prefixes),
        "nvcc": digest([file_digest(path) for paths in found for path in paths]),
    }


class CompileInputs:
    """Runs the preprocessor, which also writes the dependency file that the compile would, as `depfile`.

    With `saves_text`, nvcc's preprocessed text stays beside that file, so that the compile need not make it again.
    """

    def __init__(self, command: CompileCommand, shell: Shell, depfile: str, *, saves_text: bool = False) -> None:
        self.command = command
        self.depfile = depfile
        toolkit = [os.path.dirname(os.path.dirname(command.compiler))] if command.is_nvcc else []
        keeps_paths = shell.environment.get("KCACHE_REAL_PATHS", "") not in ("", "0")
        directories = [] if keeps_paths else [*command.directories(), shell.directory, *toolkit]
        self.names = FixedNames(directories, kept=command.mapped_prefixes())
        self._shell = shell
        self._text_directory = os.path.dirname(depfile) if saves_text and command.is_nvcc else ""
        self._start = time.time_ns()
        self._versions: dict[str, object] = {}
        self._files: dict[str, str] = {}  # The digests, by fixed name.
        self._add_file(command.source, is_system=False)
        with tempfile.TemporaryDirectory(dir=os.path.dirname(depfile)) as directory:
            shell.output(
                command.to_preprocess(self.names, directory, depfile), **{_SAVE_VARIABLE: self._text_directory}
            )
            self._passes = [self._read_pass(path.read_bytes()) for path in sorted(Path(directory).glob("*.ii"))]
        if len(self._passes) < (2 if command.is_nvcc else 1):
            raise NotServed(f"{command.compiler} does not keep its preprocessed text where kcache expects it.")
        self._add_later_files()

    def _read_pass(self, text: bytes) -> str:
        """The digest of preprocessed text, without the directories in its line markers."""
        if _ASSEMBLER_INCLUDE.search(text):
            raise NotServed("A source has the assembler read a file, with .incbin or .include.")
        precompiled = _PRECOMPILED_HEADER.search(text)
        if precompiled:
            raise NotServed(_PRECOMPILED.format(os.fsdecode(precompiled[1])))
        parts = _LINE_MARKER.split(b"\n" + text)
        files, entered = parts[2::4], parts[3::4]
        paths = {file: os.fsdecode(file.decode("unicode_escape").encode("latin-1")) for file in set(files)}
        # Clang expands the macros in a #pragma only when it compiles, so all of its headers count in full.
        is_clang = _MARKED_BY_CLANG in paths
        for file, flags in set(zip(files, entered)):
            if flags and not file.startswith(b"<"):
                self._add_file(paths[file], is_system=flags.endswith(b"3") and not is_clang)
        names = {file: os.fsencode(self.names.of_file(path)) for file, path in paths.items()}
        parts[2::4] = [names[file] for file in files]
        return hashlib.sha256(b"\0".join(filter(None, parts))).hexdigest()

    def _add_later_files(self) -> None:
        """Those that a program after the preprocessor may read."""
        names = self.command.option_parts()
        if self.command.is_nvcc:
            directories = {*map(self._shell.path, self.command.directories()), *map(os.path.dirname, self._versions)}
            names += [os.path.join(directory, name) for directory in directories for name in _NVCC_HEADERS]
        for name in names:
            if os.path.isfile(self._shell.path(name)):
                self._add_file(name, is_system=False)

    def _add_file(self, name: str, *, is_system: bool) -> None:
        """Comments and spacing are not in the preprocessed text, and outside system headers can decide a warning."""
        path = self._shell.path(name)
        if path not in self._versions:
            if os.access(f"{path}.gch", os.F_OK):
                raise NotServed(_PRECOMPILED.format(f"{path}.gch"))
            self._versions[path] = file_version(path)
        if not is_system:
            self._files[self.names.of_file(name)] = file_digest(path)

    def to_compile(self) -> str:
        """The line for the shell that makes the object, from the saved text if no input has been written since.

        The line checks the files again, as ninja may run it much later, and would take a stale object for up to date.
        """
        line = shlex.join(self.command.to_compile(self.names))
        if not self._text_directory:
            return line
        directories = self._header_directories()
        if self._were_written(directories | {self._shell.directory}) or not self._has_same_versions():
            return line
        paths = [*self._versions, *filter(os.path.isdir, directories)]
        written = shlex.join(["find", "-H", *paths, "-prune", "-cnewer", self.depfile])
        return f'[ -z "$({written} 2>&1)" ] && export {_USE_VARIABLE}={shlex.quote(self._text_directory)}; {line}'

    def describe(self) -> dict[str, str]:
        """All inputs but the compilers."""
        command, environment = self.command, self._shell.environment
        source = self.names.of_file(command.source)
        is_native = any("=native" in word for word in command.all_options)
        return {
            "object": os.path.relpath(self._shell.path(command.output), self._shell.directory),
            "source": digest([source, self._files[source]]),
            "headers": digest(sorted(pair for pair in self._files.items() if pair[0] != source)),
            "preprocessed": digest(self._passes),
            "options": digest(self.names.of_options(command.all_options)),
            "variables": digest([environment.get(variable, "") for variable in _VARIABLES]),
            "CPU": cpu_features() if is_native else "any",
        }

    def is_current(self) -> bool:
        """Whether the preprocessor would still give the same text, and its files are still as they were read.

        It is run again only if a file was written after it had started, or a directory may have gained a header.
        """
        if self._were_written(self._header_directories()):
            again = CompileInputs(self.command, self._shell, f"{self.depfile}.again")
            if again.describe() != self.describe():
                return False
        return self._has_same_versions()

    def _were_written(self, directories: set[str]) -> bool:
        """Whether one of the files or of `directories` was written after the preprocessor had started."""
        return any(_changed_since(path, self._start) for path in [*self._versions, *directories])

    def _has_same_versions(self) -> bool:
        with contextlib.suppress(FileNotFoundError):
            return all(file_version(path) == known for path, known in self._versions.items())
        return False

    def _header_directories(self) -> set[str]:
        """Where a header could shadow one that was read. The build's own directory always changes, and is left out."""
        used = {os.path.dirname(path) + "/" for path in self._versions}
        searched = {self._shell.path(directory).rstrip("/") + "/" for directory in self.command.directories()}
        below = {"", *(path[len(top) :] for path in used for top in searched if path.startswith(top))}
        return used.union(top + path for top in searched for path in below) - {self._shell.directory + "/"}


def _changed_since(path: str, nanoseconds: int) -> bool:
    try:
        return os.stat(path).st_ctime_ns > nanoseconds
    except OSError:
        return False
