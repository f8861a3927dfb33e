"""The lit suite. Run it with `./dev test lit`, or build the target `check-vmesh`."""

import os
import shlex
import sys

import lit.formats

if not hasattr(config, "vmesh_tools_dir"):
    lit_config.fatal("give lit the tests' folder in the build tree, such as build/test")

config.name = "vmesh"
config.test_format = lit.formats.ShTest()
config.test_source_root = os.path.dirname(__file__)
config.suffixes = [".mlir", ".test"]
config.excludes = ["EndToEnd", "Fuzz", "Inputs", "Unit"]

# FileCheck, not, count and split-file come from the LLVM that vmesh was built with.
config.environment["PATH"] = os.pathsep.join(
    [config.vmesh_tools_dir, config.llvm_tools_dir, config.environment["PATH"]]
)

config.environment.update(
    (name, value) for name, value in os.environ.items() if name.endswith("SAN_OPTIONS")
)

config.substitutions.append(("%python", shlex.quote(sys.executable)))

# With this flag a test lists all the communication there is. comm.rank and comm.size move no data.
config.substitutions.append(
    (
        "%{no-other-comm}",
        "--implicit-check-not='comm.{{all_|reduce_scatter|broadcast|permute|send|recv|barrier}}'",
    )
)
