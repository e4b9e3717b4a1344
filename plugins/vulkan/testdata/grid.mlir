// about: Runs a grid of any size. Each of the first 2^20 workgroups writes its own number, from its ids and the grid's size.
// compile: --iree-hal-target-device=vulkan
stream.executable private @kernels {
  stream.executable.export public @number workgroups(%x: index, %y: index, %z: index) -> (index, index, index) {
    stream.return %x, %y, %z : index, index, index
  }
  builtin.module {
    func.func @number(%out: !stream.binding) {
      %zero = arith.constant 0 : index
      %room = arith.constant 1048576 : index
      %words = stream.binding.subspan %out[%zero] : !stream.binding -> memref<1048576xi32>
      %x = stream.dispatch.workgroup.id[0] : index
      %y = stream.dispatch.workgroup.id[1] : index
      %z = stream.dispatch.workgroup.id[2] : index
      %width = stream.dispatch.workgroup.count[0] : index
      %height = stream.dispatch.workgroup.count[1] : index
      %plane = arith.muli %z, %height : index
      %row = arith.addi %plane, %y : index
      %start = arith.muli %row, %width : index
      %i = arith.addi %start, %x : index
      %fits = arith.cmpi ult, %i, %room : index
      scf.if %fits {
        %number = arith.index_cast %i : index to i32
        memref.store %number, %words[%i] : memref<1048576xi32>
      }
      return
    }
  }
}

func.func @main(%width: i32, %height: i32, %depth: i32) -> tensor<1048576xi32> {
  %x = arith.index_castui %width : i32 to index
  %y = arith.index_castui %height : i32 to index
  %z = arith.index_castui %depth : i32 to index
  %numbers = flow.dispatch @kernels::@number[%x, %y, %z]() : () -> tensor<1048576xi32>
  return %numbers : tensor<1048576xi32>
}
