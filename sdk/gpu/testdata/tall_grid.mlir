// about: A dispatch with 75600 workgroups in Y, for either GPU. The compiler moves it into the initializer.
// compile: --iree-hal-target-device=hip,cuda --iree-rocm-target=gfx942 --iree-opt-const-eval=false
stream.executable private @kernels {
  stream.executable.export public @mark_rows workgroups() -> (index, index, index) {
    %one = arith.constant 1 : index
    %rows = arith.constant 75600 : index
    stream.return %one, %rows, %one : index, index, index
  }
  builtin.module {
    func.func @mark_rows(%out: !stream.binding) {
      %zero = arith.constant 0 : index
      %dst = stream.binding.subspan %out[%zero] : !stream.binding -> memref<75600xi32>
      %row = stream.dispatch.workgroup.id[1] : index
      %id = arith.index_cast %row : index to i32
      memref.store %id, %dst[%row] : memref<75600xi32>
      return
    }
  }
}

func.func @main() -> i32 {
  %last = arith.constant 75599 : index
  %ids = flow.dispatch @kernels::@mark_rows() : () -> tensor<75600xi32>
  %id = tensor.extract %ids[%last] : tensor<75600xi32>
  return %id : i32
}
