"""Reads one command of a build that has GCC, Clang or nvcc compile a source into an object."""

from __future__ import annotations

import os
import re
import shlex
from typing import Iterable, Mapping, Sequence

from ._patching import NotServed

# Text in which the shell expands and redirects nothing, so that shlex splits it as the shell does.
_PLAIN_WORDS = re.compile(r"""(?:[\w@%+=:,./ \t-]|'[^']*'|"(?:[^"$`\\]|\\")*"|\\.)*""")

_SOURCE_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".cu")
_DEPFILE_OPTIONS = ("-MF", "--dependency-output")
_DEPENDENCY_OPTIONS = ("-MD", "-MMD", "--generate-dependencies-with-compile")
_INCLUDE_OPTION = re.compile(r"(-I|-isystem=?|-iquote|-idirafter)(.*)", re.DOTALL)

# With these the object depends on more than the preprocessor shows, is not the only output, or opens a file of its
# maker's when it is linked or runs. They are also found within an option, as in -Xcompiler=-O3,--coverage.
_UNSERVED_OPTION = re.compile(
    r"""(?:^|[=,\ ])(
        @.+ | --options-file | -optf | --?specs | -wrapper | -fplugin.* | -fpass-plugin | -Xclang | --config
        | -fmodule.* | -include-pch | -fsanitize-\w*list | -fprofile-.* | -fauto-profile | --?coverage | -ftest-coverage
        | -fbranch-probabilities | -gsplit-dwarf | --?save-temps | --?keep | -fdump-.* | -fstack-usage | -ftime-trace
        | -P | -fpreprocessed | -fdirectives-only | -M[DMFTQ]* | -MMD | -MJ | --?dryrun | -flto
        | --dont-use-profile | -noprof
        | --?(?:gpu-)?arch(?:itecture)?[=\ ]native
    )(?=$|[=,\ ])""",
    re.VERBOSE,
)

# nvcc splits the value of -Xcompiler at commas, and passes it through a shell.
_MAPPABLE_DIRECTORY = re.compile(r"(?:/[\w.+@-]+)+")


class CompileCommand:
    def __init__(self, text: str, environment: Mapping[str, str]) -> None:
        """`text` is a line for the shell, for which is_compile() holds. Raises NotServed."""
        if not _PLAIN_WORDS.fullmatch(text):
            raise NotServed("A compile command has text that the shell expands, such as $, ; or *. Quote it.")
        self.text = text
        self.compiler, *words = shlex.split(text)
        self.is_nvcc = os.path.basename(self.compiler) == "nvcc"
        if words.count("-c") == 2:  # As under setuptools. The second is the one before the source.
            words.remove("-c")
        if not self.is_nvcc and "-c" in words and any(word.startswith("-x") for word in words[words.index("-c") :]):
            raise NotServed("A compile has -x after its source, where it has no effect. Remove it.")
        self.source = _take_value(words, ["-c"])
        self.output = _take_value(words, ["-o"])
        self.depfile = _take_value(words, _DEPFILE_OPTIONS)
        self.dependency_options = [word for word in words if word in _DEPENDENCY_OPTIONS]
        self.options = [word for word in words if word not in _DEPENDENCY_OPTIONS]
        if not self.source.endswith(_SOURCE_SUFFIXES) or not self.output:
            raise NotServed("The build compiles something other than C, C++ or CUDA.")
        if not self.depfile or not self.dependency_options:
            raise NotServed("A compile writes no dependency file. Unset TORCH_EXTENSION_SKIP_NVCC_GEN_DEPENDENCIES.")

        # All that the compiler sees. nvcc takes more from two variables.
        variables = ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS") if self.is_nvcc else ()
        before, after = [environment.get(variable, "").split() for variable in variables] or ([], [])
        self.all_options = [*before, *self.options, *after]
        check_options(self.all_options)

    def directories(self) -> list[str]:
        """That of the source, and those that are searched for headers."""
        found = [os.path.dirname(self.source)]
        for word, following in zip(self.all_options, [*self.all_options[1:], ""]):
            include = _INCLUDE_OPTION.fullmatch(word)
            if include:
                found.append(include[2] or following)
        return found

    def option_parts(self) -> list[str]:
        """Each option other than a macro, and each part of one such as -Wa,FILE or -Xptxas=--name=FILE."""
        parts: list[str] = []
        for previous, word in zip(["", *self.all_options], self.all_options):
            if previous != "-D" and not word.startswith("-D"):
                parts += dict.fromkeys([word, *re.split("[=, ]", word)])
        return parts

    def mapped_prefixes(self) -> list[str]:
        """The paths to which the user gives other names in __FILE__."""
        return re.findall(r"-f(?:file|macro)-prefix-map=([^=]*)=", " ".join(self.all_options))

    def host_compiler(self, environment: Mapping[str, str]) -> str:
        """The one that nvcc runs."""
        given = re.findall(r"(?:^|\0)(?:-ccbin|--compiler-bindir)[=\0]([^\0]+)", "\0".join(self.all_options))
        name: str = given[-1] if given else environment.get("NVCC_CCBIN", "gcc")
        return os.path.join(name, "gcc") if os.path.isdir(name) else name

    def to_compile(self, names: FixedNames) -> list[str]:
        outputs = ["-MF", self.depfile, "-c", self.source, "-o", self.output]
        return [*self._start(names), *self.dependency_options, *outputs]

    def to_preprocess(self, names: FixedNames, directory: str, depfile: str) -> list[str]:
        """Leaves a .ii file in `directory` for each pass of the preprocessor: nvcc has one for each target."""
        if self.is_nvcc:
            mode = ["-MM" if "-MMD" in self.dependency_options else "-M", "--keep", "--keep-dir", directory]
            if not any(re.match(r"--threads|-t($|[=\d])", word) for word in self.all_options):
                mode += ["--threads", "0"]
        else:
            mode = [*self.dependency_options, "-E", "-fpch-preprocess", "-o", os.path.join(directory, "source.ii")]
        return [*self._start(names), *mode, "-MF", depfile, "-MT", self.output, self.source]

    def _start(self, names: FixedNames) -> list[str]:
        """The user's own maps come later, and so win."""
        prefix = "-Xcompiler=" if self.is_nvcc else ""
        return [self.compiler, *(prefix + option for option in names.options()), *self.options]


def is_compile(text: str) -> bool:
    return " -c " in text and " -o " in text


def check_options(options: Sequence[str]) -> None:
    unserved = _UNSERVED_OPTION.search(" ".join(options))
    if unserved:
        raise NotServed(f"A build with the option {unserved[1].split()[0]} is not shared.")


def _take_value(words: list[str], options: Sequence[str]) -> str:
    """Removes an option and its value. Returns "" unless there is just one."""
    places = [place for place, word in enumerate(words[:-1]) if word in options]
    if len(places) != 1:
        return ""
    words.pop(places[0])
    return words.pop(places[0])


class FixedNames:
    """The names that __FILE__ has for directories, so that an object does not depend on where its sources lie.

    A directory whose name cannot be passed to the compiler keeps it, and is shared only with jobs that have the same.
    So does a path that starts with one of `kept`.
    """

    def __init__(self, directories: Iterable[str], kept: Iterable[str]) -> None:
        self._kept = tuple(kept)
        names: dict[str, str] = {}
        for number, directory in enumerate(directories):
            # GCC resolves the links in the path of a system header if that makes it shorter.
            for spelling in (directory.rstrip("/"), os.path.realpath(directory)):
                if os.path.isabs(directory) and _MAPPABLE_DIRECTORY.fullmatch(spelling):
                    names.setdefault(f"{spelling}/", f"/kcache/build/{number}/")
        self._names = sorted(names.items(), key=lambda pair: len(pair[0]))  # The last that matches wins.

    def options(self) -> list[str]:
        return [f"-fmacro-prefix-map={directory}={name}" for directory, name in self._names]

    def of_file(self, path: str) -> str:
        for directory, name in reversed(self._names):
            if path.startswith(directory) and not path.startswith(self._kept):
                return name + path[len(directory) :]
        return path

    def of_options(self, options: Sequence[str]) -> list[str]:
        """Only where headers and programs are found is renamed. Any other path, as in a -D, may reach the object."""
        renamed = []
        for previous, word in zip(["", *options], options):
            include = _INCLUDE_OPTION.fullmatch(word)
            if previous in ("-I", "-isystem", "-iquote", "-idirafter", "-include"):
                word = self.of_file(word + "/")
            elif previous == "-B":  # Its programs are a part of the compiler's identity.
                word = ""
            elif include and include[2]:
                word = include[1] + self.of_file(include[2] + "/")
            renamed.append(word)
        return renamed
