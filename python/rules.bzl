"""Builds the extension module, and lays the package out as it is installed."""

load("@sdk//:prefix.bzl", "PREFIX")

def native_module(name, python, **kwargs):
    """Links weft._native for the repository `python`, against the SDK's shared libraries."""
    native.cc_binary(
        name = name,
        srcs = ["arrays.cc", "arrays.h", "callbacks.cc", "callbacks.h", "gpu_tensors.cc", "gpu_tensors.h", "module.cc"],
        additional_linker_inputs = ["exports.lds"],
        linkopts = ["-Wl,--version-script=$(location exports.lds)"],
        linkshared = True,
        local_defines = ["NB_DOMAIN=weft"],
        deps = [
            "//base:builtins",
            "//base:error",
            "//base:interruption",
            "//base:status",
            "//base:tensor",
            "//compiler:session",
            "//compiler:specialize",
            "//ir",
            "//ops:host_operator",
            "//ops:standard",
            "//vm:executable",
            "//vm/cuda:driver",
            "//vm/cuda:transfer",
            "@sdk//:absl",
            python + "//:headers",
            python + "//:nanobind",
        ],
        **kwargs
    )

def _isolate(ctx, method, outputs, inputs):
    tools = [ctx.file._script, ctx.file._readelf, ctx.file._patchelf]
    ctx.actions.run(
        executable = ctx.file._python,
        arguments = [file.path for file in tools] + [PREFIX + "/lib", method] +
                    [file.path for file in outputs + inputs],
        inputs = tools + inputs,
        outputs = outputs,
        mnemonic = "Isolate",
    )

def _package_impl(ctx):
    listing = ctx.actions.declare_file("libraries.txt")
    renames = ctx.actions.declare_file("renames.txt")
    libraries = ctx.actions.declare_directory("site/weft/_libraries")
    _isolate(ctx, "list_libraries", [listing], ctx.files.modules)
    _isolate(ctx, "copy_libraries", [libraries, renames], [listing])
    files = [libraries]
    for module, name in zip(ctx.files.modules, ctx.attr.modules.values()):
        files.append(ctx.actions.declare_file("site/weft/" + name))
        _isolate(ctx, "copy_module", files[-1:], [module, renames])
    for source in ctx.files.srcs:
        files.append(ctx.actions.declare_file("site/weft/" + source.basename))
        ctx.actions.symlink(output = files[-1], target_file = source)
    return DefaultInfo(files = depset(files), runfiles = ctx.runfiles(files))

python_package = rule(
    doc = "Fills the folder `site/weft` with sources, modules, and private copies of their libraries.",
    implementation = _package_impl,
    attrs = {
        "modules": attr.label_keyed_string_dict(doc = "With the file name of each."),
        "srcs": attr.label_list(allow_files = True),
        "_patchelf": attr.label(default = "@python311//:bin/patchelf", allow_single_file = True),
        "_python": attr.label(default = "@python311//:bin/python", allow_single_file = True),
        "_readelf": attr.label(default = "@sdk//:readelf", allow_single_file = True),
        "_script": attr.label(default = ":packaging/isolate.py", allow_single_file = True),
    },
)
