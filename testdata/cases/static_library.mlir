// about: A module whose kernels went into a static library, for a C program to link.
// compile: --iree-llvmcpu-link-embedded=false --iree-llvmcpu-link-static --iree-llvmcpu-static-library-output-path=/tmp/ireerun-static-library.o
// run: --function=main --input=2xf32
// iree 3.14: "__device_0 not found", then a long attribute dump.
// want: An error that names static linking, and the flags to leave out.
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %r = arith.addf %x, %x : tensor<2xf32>
  return %r : tensor<2xf32>
}
