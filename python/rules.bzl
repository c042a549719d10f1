"""Builds the extension module, and runs Python tests."""

load("//:version.bzl", "VERSION_MACRO")

def native_module(name, python, **kwargs):
    """Links weft._native for the repository `python`, against the SDK's shared libraries."""
    native.cc_binary(
        name = name,
        srcs = ["arrays.cc", "arrays.h", "callbacks.cc", "callbacks.h", "gpu_tensors.cc", "gpu_tensors.h", "model.cc", "model.h", "module.cc"],
        additional_linker_inputs = ["exports.lds"],
        linkopts = ["-Wl,--version-script=$(location exports.lds)"],
        linkshared = True,
        local_defines = ["NB_DOMAIN=weft", VERSION_MACRO],
        deps = [
            "//base:builtins",
            "//base:error",
            "//base:interruption",
            "//base:status",
            "//base:tensor",
            "//compiler:session",
            "//compiler:specialize",
            "//importer",
            "//ir",
            "//ops:host_operator",
            "//ops:standard",
            "//vm:executable",
            "//vm:state",
            "//vm/cuda:driver",
            "//vm/cuda:transfer",
            "@sdk//:absl",
            python + "//:headers",
            python + "//:nanobind",
        ],
        **kwargs
    )

def pytest(name, srcs, python = "@python311", data = [], **kwargs):
    """Runs pytest on `srcs`, with the package importable."""
    program = python + "//:bin/python"
    native.sh_test(
        name = name,
        srcs = ["//python/tests:pytest.sh"],
        args = ["$(rootpath {})".format(file) for file in [program] + srcs],
        data = srcs + data + ["//python", program],
        **kwargs
    )
