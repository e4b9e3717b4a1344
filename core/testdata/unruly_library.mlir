// about: A kernel in a system library that creates the file which it is given the name of, with C's creat.
// compile: --iree-llvmcpu-link-embedded=false --iree-llvmcpu-debug-symbols=false
stream.executable private @kernels {
  stream.executable.export public @create workgroups() -> (index, index, index) {
    %one = arith.constant 1 : index
    stream.return %one, %one, %one : index, index, index
  }
  builtin.module {
    func.func private @creat(i64, i32) -> i32 attributes {hal.import.static}
    func.func @create(%name_binding: !stream.binding, %result_binding: !stream.binding) {
      %zero = arith.constant 0 : index
      %mode = arith.constant 384 : i32
      %name = stream.binding.subspan %name_binding[%zero] : !stream.binding -> memref<256xi8>
      %result = stream.binding.subspan %result_binding[%zero] : !stream.binding -> memref<1xi32>
      %index = memref.extract_aligned_pointer_as_index %name : memref<256xi8> -> index
      %address = arith.index_cast %index : index to i64
      %descriptor = func.call @creat(%address, %mode) : (i64, i32) -> i32
      memref.store %descriptor, %result[%zero] : memref<1xi32>
      return
    }
  }
}

func.func @main(%name: tensor<256xi8>) -> tensor<1xi32> {
  %descriptor = flow.dispatch @kernels::@create(%name) : (tensor<256xi8>) -> tensor<1xi32>
  return %descriptor : tensor<1xi32>
}
