// about: Dot products of rows, which use shared memory, for either GPU.
// compile: --iree-hal-target-device=hip,cuda --iree-rocm-target=gfx942
#rows = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>
func.func @main(%a: tensor<3x16384xf32>, %b: tensor<3x16384xf32>) -> tensor<3xf32> {
  %zeros = arith.constant dense<0.0> : tensor<3xf32>
  %sums = linalg.generic {indexing_maps = [#rows, #rows, #row], iterator_types = ["parallel", "reduction"]}
      ins(%a, %b : tensor<3x16384xf32>, tensor<3x16384xf32>) outs(%zeros : tensor<3xf32>) {
  ^bb0(%x: f32, %y: f32, %sum: f32):
    %product = arith.mulf %x, %y : f32
    %next = arith.addf %sum, %product : f32
    linalg.yield %next : f32
  } -> tensor<3xf32>
  return %sums : tensor<3xf32>
}
