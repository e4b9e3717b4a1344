// about: Fills of each width and a copy, with no kernel, for either GPU.
// compile: --iree-hal-target-device=hip,cuda --iree-rocm-target=gfx942 --iree-opt-const-eval=false --iree-opt-const-expr-hoisting=false
func.func @main(%x: tensor<4xi32>) -> (tensor<3xi8>, tensor<3xi16>, tensor<6xi32>) {
  %one = arith.constant 1 : index
  %byte = arith.constant -7 : i8
  %half = arith.constant -300 : i16
  %word = arith.constant 70000 : i32
  %b = util.optimization_barrier %byte : i8
  %h = util.optimization_barrier %half : i16
  %bytes = flow.tensor.splat %b : tensor<3xi8>
  %halves = flow.tensor.splat %h : tensor<3xi16>
  %words = flow.tensor.splat %word : tensor<6xi32>
  %framed = flow.tensor.update %x, %words[%one] : tensor<4xi32> -> %words as tensor<6xi32>
  return %bytes, %halves, %framed : tensor<3xi8>, tensor<3xi16>, tensor<6xi32>
}
