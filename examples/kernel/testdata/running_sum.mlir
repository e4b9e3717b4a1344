// about: The running sum along each row of -x, as an export that is offered under the name running_sum_v1.
// compile:
#layout = #hal.pipeline.layout<constants = 2, bindings = [
  #hal.pipeline.binding<storage_buffer, "ReadOnly|Indirect">,
  #hal.pipeline.binding<storage_buffer, Indirect>
], flags = Indirect>
hal.executable.source private @offered {
  hal.executable.export public @offer_running_sum_v1 layout(#layout) count(%device: !hal.device, %rows: index) -> (index, index, index) {
    %one = arith.constant 1 : index
    hal.return %rows, %one, %one : index, index, index
  }
  builtin.module {
    func.func @offer_running_sum_v1() {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %zero = arith.constant 0.0 : f32
      %rows_word = hal.interface.constant.load layout(#layout) ordinal(0) : i32
      %columns_word = hal.interface.constant.load layout(#layout) ordinal(1) : i32
      %rows = arith.index_castui %rows_word : i32 to index
      %columns = arith.index_castui %columns_word : i32 to index
      %in = hal.interface.binding.subspan layout(#layout) binding(0) : memref<?x?xf32>{%rows, %columns}
      %out = hal.interface.binding.subspan layout(#layout) binding(1) : memref<?x?xf32>{%rows, %columns}
      %row = hal.interface.workgroup.id[0] : index
      %total = scf.for %column = %c0 to %columns step %c1 iter_args(%sum = %zero) -> f32 {
        %value = memref.load %in[%row, %column] : memref<?x?xf32>
        %next = arith.addf %sum, %value : f32
        memref.store %next, %out[%row, %column] : memref<?x?xf32>
        scf.yield %next : f32
      }
      return
    }
  }
}
func.func @main(%x: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %rows = tensor.dim %x, %c0 : tensor<?x?xf32>
  %columns = tensor.dim %x, %c1 : tensor<?x?xf32>
  %rows_word = arith.index_cast %rows : index to i32
  %columns_word = arith.index_cast %columns : index to i32
  %negated = arith.negf %x : tensor<?x?xf32>
  %sums = flow.dispatch @offered::@offer_running_sum_v1[%rows](%rows_word, %columns_word, %negated)
    : (i32, i32, tensor<?x?xf32>{%rows, %columns}) -> tensor<?x?xf32>{%rows, %columns}
  return %sums : tensor<?x?xf32>
}
