// about: Two offered exports among ordinary ones. Their own code ignores the second constant, which makes the tests' kernels misbehave.
// compile: --iree-execution-model=async-external
#in = #hal.pipeline.binding<storage_buffer, "ReadOnly|Indirect">
#out = #hal.pipeline.binding<storage_buffer, Indirect>
#binary = #hal.pipeline.layout<constants = 2, bindings = [#in, #in, #out], flags = Indirect>
#unary = #hal.pipeline.layout<constants = 2, bindings = [#in, #out], flags = Indirect>
hal.executable.source private @offered {
  hal.executable.export public @offer_add_v1__any_length layout(#binary) count(%device: !hal.device) -> (index, index, index) {
    %one = arith.constant 1 : index
    hal.return %one, %one, %one : index, index, index
  }
  hal.executable.export public @offer_negate_v1 layout(#unary) count(%device: !hal.device) -> (index, index, index) {
    %one = arith.constant 1 : index
    hal.return %one, %one, %one : index, index, index
  }
  builtin.module {
    func.func @offer_add_v1__any_length() {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %word = hal.interface.constant.load layout(#binary) ordinal(0) : i32
      %count = arith.index_castui %word : i32 to index
      %x = hal.interface.binding.subspan layout(#binary) binding(0) : memref<?xf32>{%count}
      %y = hal.interface.binding.subspan layout(#binary) binding(1) : memref<?xf32>{%count}
      %out = hal.interface.binding.subspan layout(#binary) binding(2) : memref<?xf32>{%count}
      scf.for %i = %c0 to %count step %c1 {
        %xi = memref.load %x[%i] : memref<?xf32>
        %yi = memref.load %y[%i] : memref<?xf32>
        %result = arith.addf %xi, %yi : f32
        memref.store %result, %out[%i] : memref<?xf32>
      }
      return
    }
    func.func @offer_negate_v1() {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %word = hal.interface.constant.load layout(#unary) ordinal(0) : i32
      %count = arith.index_castui %word : i32 to index
      %x = hal.interface.binding.subspan layout(#unary) binding(0) : memref<?xf32>{%count}
      %out = hal.interface.binding.subspan layout(#unary) binding(1) : memref<?xf32>{%count}
      scf.for %i = %c0 to %count step %c1 {
        %xi = memref.load %x[%i] : memref<?xf32>
        %result = arith.negf %xi : f32
        memref.store %result, %out[%i] : memref<?xf32>
      }
      return
    }
  }
}
util.global private @bias = #flow.parameter.named<"net"::"bias"> : tensor<4xf32>

// Returns -(x * x + x).
func.func @main(%x: tensor<?xf32>, %mode: i32) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %behave = arith.constant 0 : i32
  %n = tensor.dim %x, %c0 : tensor<?xf32>
  %count = arith.index_cast %n : index to i32
  %square = arith.mulf %x, %x : tensor<?xf32>
  %sum = flow.dispatch @offered::@offer_add_v1__any_length(%count, %mode, %square, %x)
    : (i32, i32, tensor<?xf32>{%n}, tensor<?xf32>{%n}) -> tensor<?xf32>{%n}
  %negated = flow.dispatch @offered::@offer_negate_v1(%count, %behave, %sum) : (i32, i32, tensor<?xf32>{%n}) -> tensor<?xf32>{%n}
  return %negated : tensor<?xf32>
}

func.func @add_bias(%x: tensor<4xf32>, %mode: i32) -> tensor<4xf32> {
  %count = arith.constant 4 : i32
  %bias = util.global.load @bias : tensor<4xf32>
  %sum = flow.dispatch @offered::@offer_add_v1__any_length(%count, %mode, %x, %bias) : (i32, i32, tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %sum : tensor<4xf32>
}

// With nothing left open, its commands are recorded once, as the module loads.
func.func @negate_four(%x: tensor<4xf32>) -> tensor<4xf32> {
  %count = arith.constant 4 : i32
  %behave = arith.constant 0 : i32
  %negated = flow.dispatch @offered::@offer_negate_v1(%count, %behave, %x) : (i32, i32, tensor<4xf32>) -> tensor<4xf32>
  return %negated : tensor<4xf32>
}
