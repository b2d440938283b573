"""Flags with which XLA compiles quickly and does not optimise. Run as a script, this prints them."""

from importlib.metadata import version

FLAGS = "--xla_backend_optimization_level=0"
# These halve the time again, but XLA aborts on a flag that it has dropped.
if version("jaxlib").startswith("0.10."):
    FLAGS += " --xla_cpu_use_fusion_emitters=false --xla_llvm_disable_expensive_passes=true"
    FLAGS += " --xla_cpu_parallel_codegen_split_count=1"

if __name__ == "__main__":
    print(FLAGS)
