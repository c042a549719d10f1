"""The release that the tools, the Python package and the runtime library report."""

VERSION = "0.1.0"

VERSION_MACRO = 'WEFT_VERSION=\\"{}\\"'.format(VERSION)
