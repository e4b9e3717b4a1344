// about: A module whose weights the compiler writes to exported.irpa, without a stamp.
// compile: --iree-parameter-export=model=exported.irpa --iree-parameter-export-minimum-size=0
module @exported {
  // The generic form can say that the global is not to be inlined, which would leave nothing to export.
  "util.global"() <{
    sym_name = "bias", sym_visibility = "private", type = tensor<4xf32>, inlining_policy = #util.inline.never,
    initial_value = dense<[10.0, 20.0, 30.0, 40.0]> : tensor<4xf32>
  }> : () -> ()

  func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
    %bias = util.global.load @bias : tensor<4xf32>
    %y = arith.addf %x, %bias : tensor<4xf32>
    return %y : tensor<4xf32>
  }
}
