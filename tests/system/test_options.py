"""NVRTC's options, above all those that touch files."""

import os

import pytest

from support.kernels import PLAIN, cubin_sm, fresh_kernel
from support.oracle import direct_nvrtc
from support.paths import write
from support.toolkits import toolkit


@pytest.mark.parametrize(
    "options",
    [
        "-I{} -include=value.h",
        "-I {} --pre-include value.h",
        "--include-path={} --pre-include=value.h",
        "--include-path {} -include value.h",
        "--pre-include={}/value.h",
        "-include inc/value.h",
    ],
)
def test_options_that_read_files_do_so_through_the_client(job, tmp_path, options):
    source, options = fresh_kernel("VALUE"), options.format(tmp_path / "inc").split()
    for value in (1, 2):
        write("inc/value.h", f"#define VALUE {value}")
        assert job.value(source, options=options) == ("miss", value)


@pytest.mark.parametrize(
    "options",
    [
        "--time={}/time.csv",
        "-time {}/time.csv",
        "--fdevice-time-trace={}/trace",
        "--create-pch={}/a.pch",
        "--use-pch {}/a.pch",
        "-pch --pch-dir={}",
        "--use-bundled-headers={}",
    ],
)
def test_options_that_write_files_are_dropped_with_a_note(job, tmp_path, options):
    source, options = fresh_kernel(), options.format(tmp_path).split()
    result, without = job.compile(source, options=options), job.compile(source)
    assert result.status == "ok" and options[0] in result.notes
    assert (without.origin, without.image, without.notes) == ("hit", result.image, "")
    assert os.listdir() == []


@pytest.mark.parametrize("options", ["-Xptxas=--options-file={}", "--ptxas-options -optf={}", "-Xptxas=-o={}"])
def test_a_file_for_an_inner_tool_is_refused(job, tmp_path, options):
    file = write(tmp_path / "file", "--words-of-the-file")
    result = job.compile(fresh_kernel(), options=options.format(file).split())
    assert result.status == "invalid" and result.remedy
    assert "words-of-the-file" not in result.log + result.message
    assert file.read_text() == "--words-of-the-file"


@pytest.mark.parametrize("options", ["--use_fast_math --std=c++17", "-Xptxas=-O1", "-rdc=true", "--split-compile=2"])
def test_other_options_reach_the_compiler(job, options):
    result = job.compile(PLAIN, name="kernel.cu", options=options.split(), toolkit="12.9")
    assert result.status == "ok", result
    assert result.image == direct_nvrtc(toolkit("12.9"), PLAIN, "-arch=sm_80", *options.split()).cubin


def test_an_option_that_nvrtc_rejects_is_named_in_the_log(job):
    result = job.compile(fresh_kernel(), options=["--use-slow-math"])
    assert result.status == "compile" and "--use-slow-math" in result.log


def test_line_ends_around_an_option_are_ignored_as_nvrtc_ignores_them(job):
    write("inc/value.h", "")
    result = job.compile(fresh_kernel(before="#include <value.h>"), options=["-Iinc\r\n", "\n-arch=sm_90"])
    assert result.status == "ok" and cubin_sm(result.image) == 80


@pytest.mark.parametrize("options", ["-Xptxas -arch=sm_86", "--ptxas-options=--gpu-name=sm_90"])
def test_an_inner_tool_cannot_be_turned_to_another_gpu(job, options):
    result = job.compile(fresh_kernel(), options=options.split())
    assert result.status == "invalid" and "another GPU" in result.message and "--arch" in result.remedy
