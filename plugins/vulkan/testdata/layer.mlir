// about: A product with a dynamic number of rows, then a bias and a ReLU, as each release writes it.
// compile: --iree-hal-target-device=vulkan
// release: 3.1 3.8 3.9 3.14
func.func @main(%x: tensor<?x3xf32>) -> tensor<?x2xf32> {
  %weights = arith.constant dense<[[1.0, -1.0], [2.0, 0.5], [3.0, -2.0]]> : tensor<3x2xf32>
  %zero = arith.constant 0.0 : f32
  %bias = arith.constant 4.0 : f32
  %first = arith.constant 0 : index
  %rows = tensor.dim %x, %first : tensor<?x3xf32>
  %empty = tensor.empty(%rows) : tensor<?x2xf32>
  %start = linalg.fill ins(%bias : f32) outs(%empty : tensor<?x2xf32>) -> tensor<?x2xf32>
  %sum = linalg.matmul ins(%x, %weights : tensor<?x3xf32>, tensor<3x2xf32>) outs(%start : tensor<?x2xf32>) -> tensor<?x2xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<?x2xf32>) -> tensor<?x2xf32>
  %result = arith.maximumf %sum, %zeros : tensor<?x2xf32>
  return %result : tensor<?x2xf32>
}
