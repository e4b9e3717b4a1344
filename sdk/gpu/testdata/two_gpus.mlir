// about: Adds a number on one GPU, and again on a second. Later releases need a topology for this.
// compile: --iree-hal-target-device=front=hip[0],cuda[0] --iree-hal-target-device=back=hip[1],cuda[1] --iree-hal-default-device=front --iree-hip-target=gfx942
// release: 3.4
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

func.func @main(%x: tensor<4xi32>, %amount: i32) -> tensor<4xi32> {
  %once = flow.dispatch @kernels::@add(%x, %amount) : (tensor<4xi32>, i32) -> tensor<4xi32>
  %there = flow.tensor.transfer %once : tensor<4xi32> to #hal.device.promise<@back>
  %twice = flow.dispatch @kernels::@add(%there, %amount) : (tensor<4xi32>, i32) -> tensor<4xi32>
  %home = flow.tensor.transfer %twice : tensor<4xi32> to #hal.device.promise<@front>
  return %home : tensor<4xi32>
}
