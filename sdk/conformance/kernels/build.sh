#!/bin/sh
# Rebuilds the kernels that the suite embeds, each in a file named for its format. It needs iree-compile on PATH.
set -eu
cd "$(dirname "$0")"
build() {
	format=$1
	shift
	iree-compile --compile-mode=hal-executable "$@" kernels.mlir -o "$format.bin"
}
cpu="--iree-hal-target-device=local --iree-hal-local-target-device-backends=llvm-cpu --iree-llvmcpu-target-cpu=generic"
build embedded-elf-x86_64 $cpu --iree-llvmcpu-target-triple=x86_64-unknown-linux-gnu --iree-llvmcpu-debug-symbols=false
build embedded-elf-arm_64 $cpu --iree-llvmcpu-target-triple=aarch64-unknown-linux-gnu --iree-llvmcpu-debug-symbols=false
build cuda-nvptx-fb --iree-hal-target-device=cuda
build rocm-hsaco-fb --iree-hal-target-device=hip --iree-rocm-target=gfx942
vulkan=--iree-hal-target-device=vulkan
python build_spirv.py vulkan-spirv-fb.bin $vulkan
# The kernel named fail needs 64-bit indices, which the default target lacks. The code asks nothing else of this one.
python build_spirv.py vulkan-spirv-bda-v1.bin $vulkan --iree-vulkan-dispatch-abi=bda --iree-vulkan-target=ampere --iree-spirv-index-bits=64
