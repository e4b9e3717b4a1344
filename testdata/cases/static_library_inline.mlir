// about: The same as static_library, with inline execution.
// compile: --iree-llvmcpu-link-embedded=false --iree-llvmcpu-link-static --iree-llvmcpu-static-library-output-path=/tmp/ireerun-static-library.o --iree-execution-model=inline-dynamic
// run: --function=main --input=2xf32
// iree 3.14: "none of the executable binaries in the module are supported".
// want: An error that names static linking, and the flags to leave out.
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %r = arith.addf %x, %x : tensor<2xf32>
  return %r : tensor<2xf32>
}
