// about: Adds a number again and again, in a submission for each time.
// compile: --iree-hal-target-device=hip,cuda --iree-rocm-target=gfx942
stream.executable private @kernels {
  stream.executable.export public @add workgroups() -> (index, index, index) {
    %one = arith.constant 1 : index
    %four = arith.constant 4 : index
    stream.return %four, %one, %one : index, index, index
  }
  builtin.module {
    func.func @add(%in: !stream.binding, %amount: i32, %out: !stream.binding) {
      %zero = arith.constant 0 : index
      %src = stream.binding.subspan %in[%zero] : !stream.binding -> memref<4xi32>
      %dst = stream.binding.subspan %out[%zero] : !stream.binding -> memref<4xi32>
      %i = stream.dispatch.workgroup.id[0] : index
      %x = memref.load %src[%i] : memref<4xi32>
      %y = arith.addi %x, %amount : i32
      memref.store %y, %dst[%i] : memref<4xi32>
      return
    }
  }
}

func.func @main(%x: tensor<4xi32>, %amount: i32, %times: index) -> tensor<4xi32> {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %y = scf.for %i = %zero to %times step %one iter_args(%sum = %x) -> tensor<4xi32> {
    %next = flow.dispatch @kernels::@add(%sum, %amount) : (tensor<4xi32>, i32) -> tensor<4xi32>
    scf.yield %next : tensor<4xi32>
  }
  return %y : tensor<4xi32>
}
