"""Lists the edges between libraries. genquery would fetch Bazel's own tools from GitHub."""

_EdgesInfo = provider("The edges below a target.", fields = ["edges"])

def _collect_impl(target, ctx):
    deps = getattr(ctx.rule.attr, "deps", [])
    edges = ["{} {}".format(target.label, dep.label) for dep in deps]
    return _EdgesInfo(edges = depset(edges, transitive = [dep[_EdgesInfo].edges for dep in deps]))

_collect = aspect(implementation = _collect_impl, attr_aspects = ["deps"])

def _dependencies_impl(ctx):
    output = ctx.actions.declare_file(ctx.label.name)
    edges = depset(transitive = [root[_EdgesInfo].edges for root in ctx.attr.roots])
    ctx.actions.write(output, "\n".join(edges.to_list()))
    return DefaultInfo(files = depset([output]), runfiles = ctx.runfiles([output]))

dependencies = rule(
    doc = "Writes a line 'USER USED' for each dependency below `roots`.",
    implementation = _dependencies_impl,
    attrs = {"roots": attr.label_list(aspects = [_collect])},
)
