"""Lays binaries out so that they run anywhere, without the SDK."""

load("@sdk//:prefix.bzl", "PREFIX")

TOOLS = {
    "//tools:weft-" + name: "bin/weft-" + name
    for name in ["compile", "diff", "fuzz", "import", "opt", "run", "vm"]
}

# The packages whose code is compiled or linked into the tools, rather than loaded by them.
EMBEDDED_IN_TOOLS = ["cli11", "cuda-nvvm-impl", "lld", "nlohmann_json"]

def _run_script(ctx, script, arguments, inputs, outputs):
    ctx.actions.run(
        executable = ctx.file._python,
        arguments = ["-I", script.path] + [getattr(a, "path", a) for a in arguments],
        inputs = [script, ctx.file._patchelf] + inputs,
        outputs = outputs,
        mnemonic = "Bundle",
    )

def _isolate(ctx, method, output, inputs, *arguments):
    common = [PREFIX, ctx.file._patchelf, ctx.attr.library_prefix, method, output]
    _run_script(ctx, ctx.file._isolate, common + inputs + list(arguments), inputs, [output])

def _bundle_impl(ctx):
    root = ctx.attr.root + "/"
    plan = ctx.actions.declare_file(ctx.label.name + ".plan.json")
    libraries = ctx.actions.declare_directory(root + "lib/weft")
    licenses = ctx.actions.declare_directory(root + "licenses")
    _isolate(ctx, "plan", plan, ctx.files.binaries)
    _isolate(ctx, "copy_libraries", libraries, [plan])
    _run_script(ctx, ctx.file._licenses, [licenses, PREFIX, plan] + ctx.attr.embedded, [plan], [licenses])
    outputs = [libraries, licenses]
    for binary, path in zip(ctx.files.binaries, ctx.attr.binaries.values()):
        outputs.append(ctx.actions.declare_file(root + path))
        search_path = "$ORIGIN/" + "../" * path.count("/") + "lib/weft"
        _isolate(ctx, "copy_binary", outputs[-1], [binary, plan], search_path)
    for target, folder in ctx.attr.files.items():
        for file in target.files.to_list():
            outputs.append(ctx.actions.declare_file(root + folder + file.basename))
            ctx.actions.symlink(output = outputs[-1], target_file = file)
    return DefaultInfo(files = depset(outputs), runfiles = ctx.runfiles(outputs))

bundle = rule(
    doc = "Fills a folder with binaries, private copies of their libraries, and the licences.",
    implementation = _bundle_impl,
    attrs = {
        "binaries": attr.label_keyed_string_dict(doc = "With the path of each."),
        "embedded": attr.string_list(doc = "Packages with code inside the binaries."),
        "files": attr.label_keyed_string_dict(doc = "With the folder of each.", allow_files = True),
        "library_prefix": attr.string(
            doc = "Three letters for the 'lib' in file names. Bundles in one process must differ.",
            default = "wft",
        ),
        "root": attr.string(mandatory = True),
        "_isolate": attr.label(default = ":isolate.py", allow_single_file = True),
        "_licenses": attr.label(default = ":licenses.py", allow_single_file = True),
        "_patchelf": attr.label(default = "@python311//:bin/patchelf", allow_single_file = True),
        "_python": attr.label(default = "@python311//:bin/python", allow_single_file = True),
    },
)

def archive(name, root, **kwargs):
    """Packs a `bundle` of the folder `root` into ROOT.tar.gz."""
    bundle(name = name + "_files", root = root, **kwargs)
    native.genrule(
        name = name,
        srcs = [name + "_files"],
        outs = [root + ".tar.gz"],
        cmd = "tar -c --dereference --sort=name --mtime=@0 --owner=0 --group=0 --mode=u+w " +
              "-C $(RULEDIR) {} | gzip -3 >$@".format(root),
    )
