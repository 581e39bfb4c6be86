"""Shares the objects of PyTorch's C++ and CUDA extensions, and of any framework that runs ninja in the same way.

ninja says which compiles are out of date, and their objects together are one artifact. Then the framework's own ninja
runs as ever, but the drop-in has it run a script in place of each of those commands: on a hit one that copies the
object, and on a miss the compile with fixed names for __FILE__. So ninja keeps its own logs, and the job links for
itself, with its own linker and libraries. An artifact holds objects by number, and no name of a file.
"""

from __future__ import annotations

import concurrent.futures
import contextlib
import hashlib
import io
import json
import os
import shlex
import subprocess
import tempfile
import time
import zipfile
from pathlib import Path
from typing import Any, Sequence

from .. import artifacts
from ._compile_command import CompileCommand, is_compile
from ._compile_inputs import CompileInputs, Shell, digest, identify_compilers, locate_compiler
from ._patching import NotServed, Unexpected, expect, stepping_aside

ADAPTER = "extension"
_KEY_VERSION = 1
_SCRIPTS_VARIABLE = "KCACHE_NINJA_SCRIPTS"  # client/dropin/ninja_command.c reads it.
_EDITED = "A source, header or compiler changed during the build."


def install() -> None:
    serve_ninja("torch.utils.cpp_extension", "_run_ninja_build")


def serve_ninja(module_name: str, function: str) -> None:
    """Serves a module in which `function` starts ninja with subprocess.run()."""
    module = expect(module_name)
    expect(f"{module_name}:{function}")
    if getattr(module, "subprocess", None) is not subprocess:
        raise Unexpected(f"{module_name} does not use subprocess")
    module.subprocess = _Subprocess()


class _Subprocess:
    """Stands for the subprocess module within one module of a framework."""

    def __getattr__(self, name: str) -> Any:
        return getattr(subprocess, name)

    def run(self, *arguments: Any, **keywords: Any) -> Any:
        words = arguments[0] if len(arguments) == 1 else None
        if isinstance(words, list) and words[:1] == ["ninja"] and keywords.get("cwd") and not keywords.get("shell"):
            return _run_ninja(words, keywords)
        return subprocess.run(*arguments, **keywords)


def _run_ninja(words: list[str], keywords: dict[str, Any]) -> Any:
    with contextlib.ExitStack() as cleanup:
        missed = None
        with stepping_aside(ADAPTER):
            shell = Shell(os.path.abspath(keywords["cwd"]), dict(keywords.get("env") or os.environ))
            commands = _outdated_compiles(shell, words)
            if commands:
                scratch = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="kcache-"))
                build = _Build(shell, commands, Path(scratch), _parallelism(words))
                data = cleanup.enter_context(artifacts.get(ADAPTER, build.name, lease=True)).data
                if data is None:
                    build.prepare_to_compile()
                    missed = build
                else:
                    build.prepare_to_copy(data)
                keywords = {**keywords, "env": {**shell.environment, _SCRIPTS_VARIABLE: scratch}}
        done = subprocess.run(words, **keywords)
        if missed and done.returncode == 0:
            with stepping_aside(ADAPTER):
                missed.store()
        return done


def _outdated_compiles(shell: Shell, ninja: list[str]) -> list[CompileCommand]:
    lines = shell.output([*ninja, "-n", "-v"], NINJA_STATUS="").splitlines()
    commands = [CompileCommand(line, shell.environment) for line in lines if is_compile(line)]
    if commands:
        needed = shell.output([*ninja, "-t", "commands", *(command.output for command in commands)]).splitlines()
        if set(needed) != {command.text for command in commands}:
            raise NotServed("The build generates some of its own sources or headers.")
    return sorted(commands, key=lambda command: command.output)


def _parallelism(ninja: list[str]) -> int:
    """As many preprocessors run at once as compilers would."""
    limit = int(ninja[ninja.index("-j") + 1]) if "-j" in ninja else 0
    return limit or len(os.sched_getaffinity(0))


class _Build:
    """The compiles of one run of ninja. `scratch` holds their scripts, and for number N the files N.d and N.o."""

    def __init__(self, shell: Shell, commands: Sequence[CompileCommand], scratch: Path, parallelism: int) -> None:
        self._shell = shell
        self._scratch = scratch
        self._parallelism = parallelism
        self._check_dropin()
        for command in commands:
            locate_compiler(shell, command.compiler)

        # The text of a compile that waits for its turn would take up room in the temporary directory.
        saves_text = len(commands) <= parallelism
        start = time.monotonic()
        with concurrent.futures.ThreadPoolExecutor(parallelism) as pool:
            pending = [
                pool.submit(CompileInputs, command, shell, str(scratch / f"{number}.d"), saves_text=saves_text)
                for number, command in enumerate(commands)
            ]
            try:
                self._compilers = identify_compilers(shell, commands)
                self._compiles = [future.result() for future in pending]
            finally:
                for future in pending:
                    future.cancel()
        self._preprocessing_seconds = time.monotonic() - start
        self._inputs = [{**inputs.describe(), **known} for inputs, known in zip(self._compiles, self._compilers)]
        self.name = json.dumps([_KEY_VERSION, self._inputs], sort_keys=True).encode()

    def _check_dropin(self) -> None:
        self._replace("echo original", "echo replaced")
        answer = self._shell.output(["/bin/sh", "-c", "echo original"], **{_SCRIPTS_VARIABLE: str(self._scratch)})
        if answer != "replaced\n":
            raise NotServed("Builds are shared only with the drop-in in LD_PRELOAD. Run the job with `kcachectl run`.")

    def _replace(self, command: str, script: str) -> None:
        (self._scratch / hashlib.sha256(os.fsencode(command)).hexdigest()).write_bytes(os.fsencode(script))

    def _check_unchanged(self) -> None:
        with concurrent.futures.ThreadPoolExecutor(self._parallelism) as pool:
            if not all(pool.map(CompileInputs.is_current, self._compiles)):
                raise NotServed(_EDITED)

    def prepare_to_copy(self, data: bytes) -> None:
        self._check_unchanged()  # The lookup may have waited long for another job.
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            for number, inputs in enumerate(self._compiles):
                command, copy = inputs.command, self._scratch / f"{number}.o"
                copy.write_bytes(archive.read(str(number)))
                steps = [
                    ["cp", "--", inputs.depfile, command.depfile],
                    ["cp", "--", str(copy), f"{command.output}.tmp"],
                    ["mv", "-f", "--", f"{command.output}.tmp", command.output],
                ]
                compile_it = shlex.join(command.to_compile(inputs.names))
                self._replace(command.text, f"{' && '.join(map(shlex.join, steps))} || {compile_it}")

    def prepare_to_compile(self) -> None:
        """Each script keeps a copy of what it made, since ninja removes the dependency file."""
        for number, inputs in enumerate(self._compiles):
            command, copy = inputs.command, self._scratch / f"{number}.o"
            keep = [["cp", "--", command.output, str(copy)], ["cp", "--", command.depfile, f"{copy}.d"]]
            self._replace(command.text, f"{inputs.to_compile()} || exit\n{' && '.join(map(shlex.join, keep))} || true")
        (self._scratch / "start").touch()

    def store(self) -> None:
        self._check_unchanged()
        if identify_compilers(self._shell, [inputs.command for inputs in self._compiles]) != self._compilers:
            raise NotServed(_EDITED)
        data, finished = io.BytesIO(), 0.0
        with zipfile.ZipFile(data, "w") as archive:
            for number, inputs in enumerate(self._compiles):
                depfile = self._scratch / f"{number}.o.d"
                if not depfile.exists():
                    raise NotServed("The objects of a build could not be copied to the temporary directory.")
                if _dependencies(depfile) != _dependencies(Path(inputs.depfile)):
                    raise NotServed(_EDITED)  # A new header shadows one that the preprocessor had read.
                archive.writestr(str(number), (self._scratch / f"{number}.o").read_bytes())
                finished = max(finished, depfile.stat().st_mtime)
        # A job that hits still preprocesses and links.
        seconds = finished - (self._scratch / "start").stat().st_mtime - self._preprocessing_seconds
        kinds = sorted({what for inputs in self._inputs for what in inputs})
        summary = [f"{what}={digest([inputs.get(what) for inputs in self._inputs])[:16]}" for what in kinds]
        label = os.path.basename(self._shell.directory)
        artifacts.put(ADAPTER, self.name, data.getvalue(), seconds=seconds, label=label, inputs=summary)


def _dependencies(depfile: Path) -> set[bytes]:
    return set(depfile.read_bytes().partition(b":")[2].split()) - {b"\\"}
