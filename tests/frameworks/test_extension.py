"""The objects of a PyTorch extension are built once within a scope, and every answer is that of a fresh build."""

import contextlib
import json
import os
import random
import shutil
import subprocess

import pytest

from support import frameworks, nvcc
from support.extensions import COMPILER, SOURCE, Checkout, ExtensionJob, program
from support.paths import new_dir, write
from support.process import ALICE

pytestmark = pytest.mark.timeout(900)

HIT, MISS = 0, 2  # How many of a Checkout's sources are compiled.


@pytest.fixture
def key():
    return frameworks.new_team_key()


@pytest.fixture
def start(daemon, key):
    with contextlib.ExitStack() as stack:
        yield lambda **arguments: stack.enter_context(
            contextlib.closing(ExtensionJob(**{"daemon": daemon, "key": key, **arguments}))
        )


@pytest.mark.users
def test_a_teammate_compiles_nothing_and_gets_no_path_of_the_makers(start):
    maker, made = start(), Checkout()
    made.link_flags = [f"-Wl,-rpath,{made.directory}"]
    assert maker.build(made) == (123, MISS)
    assert maker.finish() == (0, 1, 0)

    teammate, taken = start(user=ALICE), Checkout("elsewhere", user=ALICE)
    taken.link_flags = [f"-Wl,-rpath,{taken.directory}"]
    assert teammate.build(taken) == (123, HIT)
    assert teammate.reply["file"] == maker.reply["file"] == "/kcache/build/0/main.cpp"
    assert teammate.finish() == (1, 0, 0)
    assert sorted(os.listdir(taken.build_dir)) == sorted(os.listdir(made.build_dir))
    assert not any(bytes(made.directory) in path.read_bytes() for path in taken.build_dir.iterdir())
    assert bytes(taken.directory) in (taken.build_dir / "ext.so").read_bytes()


def test_another_scope_compiles_for_itself(start):
    assert start().build(Checkout()) == (123, MISS)
    assert start(key=frameworks.new_team_key()).build(Checkout()) == (123, MISS)


def test_ninjas_own_check_is_right_after_a_hit_and_after_a_miss(start):
    job, alone, made, taken = start(), start(daemon=None), Checkout(), Checkout()
    assert [job.build(made), job.build(taken)] == [(123, MISS), (123, HIT)]
    for checkout in (made, taken):
        linked = (checkout.build_dir / "ext.so").stat().st_mtime_ns
        assert [job.build(checkout), alone.build(checkout)] == [(123, 0), (123, 0)]
        assert (checkout.build_dir / "ext.so").stat().st_mtime_ns == linked

    taken.write("second/value.h", "#define VALUE 30\n")
    assert alone.build(taken) == (133, 1)
    for checkout, compiles in ((taken, 1), (made, 0)):
        checkout.write("second/value.h", "#define VALUE 40\n")
        assert job.build(checkout) == (143, compiles)
    assert job.finish() == (2, 2, 0)


def test_each_changed_input_is_a_miss(start):
    def other_assembler(checkout):
        program(checkout.directory / "tools/as", f'#!/bin/sh\nexec {shutil.which("as")} "$@"\n')
        checkout.env["PATH"] = f"{checkout.directory}/tools:{os.environ['PATH']}"

    changes = {
        "source": (124, lambda it: it.write("src/other.cpp", 'extern "C" int other() { return 101; }\n')),
        "comment": (123, lambda it: it.write("src/main.cpp", SOURCE.replace("FILE__;", "FILE__; /**/"))),
        "header": (124, lambda it: it.write("second/value.h", "#define VALUE 21\n")),
        "system header": (124, lambda it: it.write("system/offset.h", "#define OFFSET 4\n")),
        "shadow in an earlier directory": (153, lambda it: it.write("first/value.h", "#define VALUE 50\n")),
        "shadow beside the source": (163, lambda it: it.write("src/value.h", "#define VALUE 60\n")),
        "shadow of a system header": (127, lambda it: it.write("first/offset.h", "#define OFFSET 7\n")),
        "header that is only looked for": (1123, lambda it: it.write("first/optional.h", "")),
        "macro": (143, lambda it: it.flags.append("-DFACTOR=2")),
        "flag": (123, lambda it: it.flags.append("-O2")),
        "compiler": (123, lambda it: it.env.update(CXX=program(it.directory / "g++", COMPILER + "# Another.\n"))),
        "assembler": (123, other_assembler),
    }
    job = start()
    assert job.build(Checkout()) == (123, MISS)
    for name, (answer, change) in changes.items():
        checkout = Checkout()
        change(checkout)
        assert job.build(checkout) == (answer, MISS), name
    assert job.finish() == (0, 1 + len(changes), 0)


def test_a_flag_that_a_wrapper_adds_is_an_input(start):
    job = start()
    for flags, expected in (("", (22, MISS)), ("-funsigned-char", (278, MISS)), ("-funsigned-char", (278, HIT))):
        checkout = Checkout()
        checkout.write("src/other.cpp", 'extern "C" int other() { return (char)255; }\n')
        checkout.env["WRAPPER_FLAGS"] = flags
        assert job.build(checkout) == expected


def test_a_directory_of_the_compilers_programs_counts_by_its_content(start):
    """conda's Python compiles with -B and a directory in its environment."""
    job = start()
    for comment, compiles in (("one", MISS), ("one", HIT), ("two", MISS)):
        checkout = Checkout()
        assembler = program(checkout.directory / "tools/as", f'#!/bin/sh\nexec {shutil.which("as")} "$@" # {comment}\n')
        checkout.flags = ["-B", str(assembler.parent)]
        assert job.build(checkout) == (123, compiles)


def test_a_file_that_an_option_names_is_an_input(start):
    job, extra = start(), new_dir() / "extra.s"
    for value, compiles in ((200, MISS), (300, MISS), (200, HIT)):
        checkout = Checkout()
        checkout.write("src/other.cpp", 'extern "C" { extern int extra; int other() { return extra; } }\n')
        checkout.flags = [f"-Wa,{write(extra, f'.data; .weak extra; extra: .long {value}; .text{os.linesep}')}"]
        assert job.build(checkout) == (value + 23, compiles)


@pytest.mark.skipif(not shutil.which("clang++"), reason="Clang is not installed")
def test_a_macro_that_clang_expands_in_a_pragma_is_an_input(start):
    packed = "#include <align.h>\n#pragma pack(ALIGN)\nstruct S { char c; int i; };\n"
    job = start()
    for alignment, expected in ((1, (28, MISS)), (4, (31, MISS)), (1, (28, HIT))):
        checkout = Checkout()
        checkout.write("system/align.h", f"#define ALIGN {alignment}\n")
        checkout.write("src/other.cpp", packed + 'extern "C" int other() { return sizeof(S); }\n')
        checkout.env["WRAPPED"], checkout.flags = "clang++", ["-Werror"]
        assert job.build(checkout) == expected


def test_a_precompiled_header_that_shadows_a_header_is_used(start):
    job, checkout = start(), Checkout()
    assert job.build(Checkout()) == (123, MISS)
    header, precompiled = checkout.write("other.h", "#define VALUE 50\n"), checkout.directory / "first/value.h.gch"
    subprocess.run(["g++", "-fPIC", "-std=c++17", header, "-o", precompiled], check=True)
    assert job.build(checkout) == (153, MISS)
    assert job.finish() == (0, 1, 1) and "precompiled header" in json.dumps(job.summary)


def test_a_hit_is_linked_with_the_jobs_own_libraries(start):
    job = start()
    for value, compiles in ((200, 1), (300, 0)):
        checkout = Checkout()
        (checkout.directory / "src/other.cpp").unlink()
        checkout.write("other.c", f"int other(void) {{ return {value}; }}\n")
        subprocess.run(
            "cc -fPIC -c other.c && ar rc libother.a other.o", shell=True, cwd=checkout.directory, check=True
        )
        checkout.link_flags = [f"-L{checkout.directory}", "-lother"]
        assert job.build(checkout) == (value + 23, compiles)


@pytest.mark.parametrize("seed", [1, 2])
def test_every_answer_equals_a_fresh_builds(start, seed):
    """Few values are drawn from, so that the same inputs come up again."""
    draw = random.Random(seed)
    job, alone, checkout = start(), start(daemon=None), Checkout()

    def toggle(name, text):
        path = checkout.directory / name
        return path.unlink() if path.exists() else checkout.write(name, text)

    edits = [
        lambda: checkout.write("src/other.cpp", f'extern "C" int other() {{ return {draw.choice([100, 200])}; }}\n'),
        lambda: checkout.write("second/value.h", f"#define VALUE {draw.choice([20, 30])}\n"),
        lambda: checkout.write("system/offset.h", f"#define OFFSET {draw.choice([3, 4])}\n"),
        lambda: toggle("first/value.h", "#define VALUE 50\n"),
        lambda: toggle("second/offset.h", "#define OFFSET 7\n"),
        lambda: toggle("system/optional.h", ""),
        lambda: setattr(checkout, "flags", draw.choice([[], ["-DFACTOR=2"], ["-O1"]])),
    ]
    history = []
    for step in range(16):
        checkout = draw.choice(history).copy() if step % 3 == 2 else checkout.copy()
        if step % 3 != 2:
            draw.choice(edits)()
        history.append(checkout)
        assert job.build(checkout)[0] == alone.build(checkout.copy())[0], step
    hits, compiles, passed = job.finish()
    assert hits >= 5 and compiles >= 5 and (hits + compiles, passed) == (16, 0)


def test_eight_ranks_build_once(start):
    job, checkouts = start(), [Checkout() for _ in range(8)]
    replies = job.ask(*(checkout.request() for checkout in checkouts))
    assert [reply.get("answer") for reply in replies] == [123] * 8
    assert sum(checkout.take_compiles() for checkout in checkouts) == MISS
    assert job.finish() == (7, 1, 0)


def test_a_failed_build_gives_the_compilers_message_and_stores_nothing(start):
    job, checkout = start(), Checkout()
    for text, message in (("int broken = ;\n", "expected primary-expression"), ('#include "absent.h"\n', "absent.h")):
        source = checkout.write("src/other.cpp", text)
        (reply,) = job.ask(checkout.request())
        assert f"{source}:1:" in reply["error"] and message in reply["error"]
    assert job.finish() == (0, 0, 1)


@pytest.mark.parametrize(
    ("when", "edited", "text", "answer"),
    [
        ("BEFORE_COMPILE", "second/value.h", "#define VALUE 50", 153),
        ("BEFORE_COMPILE", "first/value.h", "#define VALUE 50", 153),
        ("BEFORE_COMPILE", "system/offset.h", "#define OFFSET 7", 127),
        ("BEFORE_COMPILE", "first/optional.h", "", 1123),
        ("BEFORE_COMPILE", "system/sub/late.h", "#define FACTOR 2", 143),
        ("AFTER_PREPROCESSOR", "system/offset.h", "#define OFFSET 7", 127),
    ],
)
def test_a_build_whose_headers_change_meanwhile_is_not_stored(start, when, edited, text, answer):
    def new_checkout():
        checkout = Checkout()
        checkout.write("src/main.cpp", "#include <sub/late.h>\n" + SOURCE)
        checkout.write("system/sub/unused.h", "")
        checkout.flags = ["-isystem", str(checkout.write("last/sub/late.h", "").parents[1])]
        return checkout

    job, checkout = start(), new_checkout()
    edit = f"case $* in *main.cpp*) echo '{text}' >{checkout.directory / edited} ;; esac"
    checkout.env = {when: edit, "MAX_JOBS": "1"}
    assert job.build(checkout) == (answer, MISS)
    assert job.build(new_checkout()) == (123, MISS)
    assert job.finish() == (0, 1, 1) and "changed during the build" in json.dumps(job.summary)


def test_a_build_whose_compiler_changes_meanwhile_is_not_stored(start):
    job, checkout = start(), Checkout()
    compiler = program(checkout.directory / "g++", COMPILER)
    checkout.env = {"CXX": compiler, "BEFORE_COMPILE": f"echo '# Another.' >>{compiler}"}
    assert job.build(checkout) == (123, MISS)
    assert job.finish() == (0, 0, 1) and "changed during the build" in json.dumps(job.summary)


def test_a_build_is_stored_although_another_file_appears_beside_its_sources(start):
    job, checkout = start(), Checkout()
    checkout.env["BEFORE_COMPILE"] = f"touch {checkout.directory}/src/log"
    assert [job.build(checkout), job.build(Checkout())] == [(123, MISS), (123, HIT)]


def test_a_build_preprocesses_once_while_nothing_changes(start):
    job = start()
    for compiles in (1, 0):
        checkout = Checkout()
        log = checkout.home / "preprocessed"
        checkout.env["AFTER_PREPROCESSOR"] = f"echo >>{log}"
        source = SOURCE + 'extern "C" int other() { return 100; }\n'
        arguments = {"cpp_sources": source, "extra_include_paths": ["second", "system"]}
        assert job.build(checkout, "load_inline", **arguments) == (123, compiles)
        assert log.read_text() == "\n"


def test_a_hit_that_cannot_be_copied_is_compiled(start):
    job, checkout = start(), Checkout()
    assert job.build(Checkout()) == (123, MISS)
    broken = program(checkout.directory / "tools/cp", "#!/bin/sh\nexit 1\n")
    checkout.env["PATH"] = f"{broken.parent}:{os.environ['PATH']}"
    assert job.build(checkout) == (123, MISS)


def test_what_cannot_be_shared_is_built_as_ever_with_a_reason(start):
    def assembler_include(checkout):
        checkout.write("src/data.h", f'asm(".data\\n.incbin \\"{checkout.write("data", "x")}\\"\\n.text");\n')
        checkout.write("src/main.cpp", SOURCE + '#include "data.h"\n')

    def assembler_include_in_parts(checkout):
        checkout.write("src/main.cpp", SOURCE + f'asm(".INCLUDE " "\\"{checkout.write("empty.s", "")}\\"");\n')

    def compiler_cache(checkout):
        (checkout.directory / "g++").symlink_to(program(checkout.directory / "ccache", COMPILER))
        checkout.env["CXX"] = checkout.directory / "g++"

    cases = {
        "-gsplit-dwarf": lambda it: it.flags.append("-gsplit-dwarf"),
        "-ftest-coverage": lambda it: it.env.update(WRAPPER_FLAGS="-ftest-coverage"),
        "-flto": lambda it: it.flags.append("-flto"),
        "the option @": lambda it: it.flags.append(f"@{it.write('options', '-O1')}"),
        "the shell expands": lambda it: it.flags.append("-DFACTOR=`echo 1`"),
        ".incbin": assembler_include,
        ".include": assembler_include_in_parts,
        "precompiled header": lambda it: it.write("second/value.h.gch", ""),
        "runs through ccache": compiler_cache,
        "LD_PRELOAD": lambda it: it.env.update(LD_PRELOAD=""),
    }
    job = start()
    for reason, change in cases.items():
        checkout = Checkout()
        change(checkout)
        assert job.build(checkout) == (123, MISS), reason
        assert job.reply["file"] == str(checkout.directory / "src/main.cpp")
    assert job.finish() == (0, 0, len(cases))
    assert [reason for reason in cases if reason not in json.dumps(job.summary)] == []


def test_a_path_that_reaches_the_object_is_not_shared(start):
    job = start()
    for name, env in (("plain", {"KCACHE_REAL_PATHS": "1"}), ("with space", {})):
        for _ in range(2):
            checkout = Checkout()
            source = checkout.write(f"{name}/main.cpp", SOURCE)
            checkout.env = env
            sources = [str(source), str(checkout.directory / "src/other.cpp")]
            assert job.build(checkout, sources=sources) == (123, MISS)
            assert job.reply["file"] == str(source)


def test_a_path_that_the_users_own_map_gives_is_not_shared(start):
    job, parent = start(), new_dir()
    for name in ("one", "two"):
        checkout = Checkout()
        source = write(parent / name / "main.cpp", SOURCE.replace("__FILE__", "__builtin_FILE()"))
        checkout.flags = [f"-ffile-prefix-map={parent}=/mapped"]
        assert job.build(checkout, sources=[str(source), str(checkout.directory / "src/other.cpp")]) == (123, MISS)
        assert job.reply["file"] == f"/mapped/{name}/main.cpp"


def test_with_no_daemon_or_when_turned_off_the_build_runs(start, start_daemon):
    daemon = start_daemon("12.4")
    daemon.kill()
    assert start(daemon=daemon).build(Checkout()) == (123, MISS)
    job = start(env={"KCACHE_DISABLE": "extension"})
    assert [job.build(Checkout()), job.build(Checkout())] == [(123, MISS)] * 2
    assert job.finish() == (0, 0, 0)


def write_setup(checkout, sources, flags=()):
    checkout.write(
        "setup.py",
        "import os, setuptools\n"
        "from torch.utils.cpp_extension import BuildExtension, CppExtension\n"
        "headers = [os.path.abspath(name) for name in ('second', 'system')]\n"
        f"extension = CppExtension('ext', {sources}, include_dirs=headers, extra_compile_args={list(flags)})\n"
        "setuptools.setup(name='ext', ext_modules=[extension], cmdclass={'build_ext': BuildExtension})\n",
    )


def test_setuptools_builds_are_shared(start):
    job = start()
    for compiles in (MISS, HIT):
        checkout = Checkout()
        write_setup(checkout, ["src/main.cpp", "src/other.cpp"])
        assert job.build(checkout, "setup") == (123, compiles)
    assert job.finish() == (1, 1, 0)


def test_a_language_that_is_named_after_the_source_has_no_effect(start):
    checkout = Checkout()
    write_setup(checkout, ["src/main.cpp", "src/other.cpp"], ["-x", "c"])
    assert start().build(checkout, "setup") == (123, MISS)


CUDA_SOURCE = """
#ifdef __CUDA_ARCH__
#include "device.h"
#endif
__device__ const char *where = __FILE__;
const char *host_where = __builtin_FILE();
__global__ void kernel(int *x) { *x = 1; }
extern "C" int other() { return 100; }
"""
INLINE_CUDA = {"cpp_sources": SOURCE, "cuda_sources": CUDA_SOURCE, "extra_include_paths": ["first", "second", "system"]}


def build_cuda(job, files=(), flags=(), **env):
    """Returns how many C++ sources were compiled, and nvcc's object."""
    toolkit = nvcc.nvcc("13.0").parents[1]
    checkout = Checkout()
    checkout.env = env
    for name, text in {"first/device.h": "", **dict(files)}.items():
        checkout.write(name, text)
    (checkout.directory / "libcudart.so").symlink_to(toolkit / "lib/libcudart.so.13")  # The wheel has no such link.
    options = {"extra_cuda_cflags": flags, "extra_ldflags": [f"-L{checkout.directory}"]}
    answer, compiles = job.build(checkout, "load_inline", **INLINE_CUDA, **options)
    built = (checkout.build_dir / "cuda.cuda.o").read_bytes()
    assert answer == 123 and bytes(checkout.directory) not in built
    return compiles, built


def linked_toolkit():
    """A toolkit that is made of links, as in Spack and Nix."""
    real, toolkit = nvcc.nvcc("13.0").parents[1], new_dir()
    (toolkit / "bin").mkdir()
    for path in {*real.iterdir(), *real.glob("bin/*")} - {real / "bin"}:
        (toolkit / path.relative_to(real)).symlink_to(path)
    return toolkit


def test_cuda_sources_are_shared_unless_a_header_or_flag_of_the_devices_differs(start):
    maker, teammate = (start(env={"CUDA_HOME": nvcc.nvcc("13.0").parents[1]}) for _ in range(2))
    compiles, made = build_cuda(maker)
    assert compiles == 1 and build_cuda(teammate) == (0, made)
    assert teammate.finish() == (1, 0, 0) and list(teammate.summary["by_compiler"]) == ["extension"]

    assert build_cuda(maker, {"first/device.h": "#define UNUSED\n"})[0] == 1
    assert build_cuda(maker, flags=["-Xptxas=-O1"])[0] == 1
    assert maker.finish() == (0, 3, 0) and maker.summary["by_compiler"]["nvcc"]["hits"] > 0


# Notes how many texts are saved before and after a compile.
WATCHED_NVCC = """\
#!/bin/sh
count() {{ ls "${{KCACHE_USE_PREPROCESSED:-$0}}" | grep -c '[.]ii$' >>{log}; }}
case " $* " in
*" -c "*) count; trap count EXIT ;;
*" -M "*) trap 'eval "$AFTER_NVCC_PREPROCESSOR"' EXIT ;;
esac
{nvcc} "$@"
exit
"""


def watch_nvcc(start):
    """Returns a job, and the log of its nvcc."""
    toolkit = linked_toolkit()
    (toolkit / "bin/nvcc").unlink()
    program(toolkit / "bin/nvcc", WATCHED_NVCC.format(nvcc=nvcc.nvcc("13.0"), log=toolkit / "log"))
    return start(env={"CUDA_HOME": toolkit}), toolkit / "log"


@pytest.mark.parametrize(
    ("env", "flags", "saved"),
    [
        ({}, [], 2),
        ({"TORCH_CUDA_ARCH_LIST": "8.0;9.0+PTX"}, ["--threads", "2", "-O3"], 3),
        ({"MAX_JOBS": "1"}, [], 0),
    ],
    ids=["one target", "two targets", "a compile that waits"],
)
def test_nvcc_compiles_the_text_that_named_the_build(start, env, flags, saved):
    job, log = watch_nvcc(start)
    build_cuda(job, flags=flags, **{"MAX_JOBS": "2", **env})
    assert log.read_text().split() == [str(saved), "0"]
    assert job.finish() == (0, 1, 0)


@pytest.mark.parametrize("edited", ["second/device.h", "first/device.h", "home/extensions/ext/device.h"])
def test_nvcc_preprocesses_again_after_a_header_has_changed(start, edited):
    job, _ = watch_nvcc(start)
    checkout = Checkout()
    checkout.write("second/device.h", "")
    edit = f"echo '#error edited' >{checkout.directory / edited}"
    checkout.env = {"MAX_JOBS": "2", "AFTER_NVCC_PREPROCESSOR": edit}
    (reply,) = job.ask(checkout.request("load_inline", **INLINE_CUDA))
    assert "#error edited" in reply["error"]


@pytest.mark.parametrize("edited", ["second/device.h", "first/device.h"])
def test_a_header_that_is_written_while_its_compile_waits_for_ninja_is_read(start, edited):
    """Under a quota of processor time, ninja runs fewer compiles at once than there are cores."""
    job, checkout = start(env={"CUDA_HOME": nvcc.nvcc("13.0").parents[1]}), Checkout()
    checkout.write("second/device.h", "")
    header = checkout.directory / edited
    edit = f"""[ "$*" = "-v -j 2" ] && echo '#error edited' >{header}"""
    tools = program(new_dir() / "ninja", f'#!/bin/sh\n{edit}\nexec {shutil.which("ninja")} "$@"\n').parent
    checkout.env = {"MAX_JOBS": "2", "PATH": f"{tools}:{os.environ['PATH']}"}
    (reply,) = job.ask(checkout.request("load_inline", **INLINE_CUDA))
    assert header.read_text() and "#error edited" in reply["error"]


def test_what_nvcc_uses_after_the_preprocessor_is_an_input(start):
    """nvcc looks for programs beside the link that started it."""
    real, toolkit = nvcc.nvcc("13.0").parents[1], linked_toolkit()

    def wrap(name, target):
        (toolkit / "bin" / name).unlink(missing_ok=True)
        program(toolkit / "bin" / name, f'#!/bin/sh\nexec {target} "$@"\n')

    job = start(env={"CUDA_HOME": toolkit})
    assert [build_cuda(job)[0], build_cuda(job)[0]] == [1, 0]
    shadow = f'#include "{real}/include/fatbinary_section.h"\nextern const char mark[] = "shadowed";\n'
    results = {
        "header": b"shadowed" in build_cuda(job, {"first/fatbinary_section.h": shadow})[1],
        "variable": build_cuda(job, LLVM_OVERRIDE_PRODUCER="other")[0] == 1,
    }
    for name, target in (("ptxas", real / "bin/ptxas"), ("gcc", shutil.which("gcc"))):
        wrap(name, target)
        results[name] = build_cuda(job)[0] == 1
    assert [name for name, is_miss in results.items() if not is_miss] == []
    assert job.finish() == (1, 5, 0)
