// about: A kernel in a system library that prints each element with C's putchar, and flushes nothing.
// compile: --iree-llvmcpu-link-embedded=false --iree-llvmcpu-debug-symbols=false
// run: --function=main --input='3xi32=104 105 10'
// want: 3xi32=104 105 10
stream.executable private @printer {
  stream.executable.export public @print workgroups() -> (index, index, index) {
    %one = arith.constant 1 : index
    stream.return %one, %one, %one : index, index, index
  }
  builtin.module {
    func.func private @putchar(i32) -> i32 attributes {hal.import.static}
    func.func @print(%binding: !stream.binding) {
      %zero = arith.constant 0 : index
      %one = arith.constant 1 : index
      %count = arith.constant 3 : index
      %text = stream.binding.subspan %binding[%zero] : !stream.binding -> memref<3xi32>
      scf.for %i = %zero to %count step %one {
        %letter = memref.load %text[%i] : memref<3xi32>
        %printed = func.call @putchar(%letter) : (i32) -> i32
        memref.store %printed, %text[%i] : memref<3xi32>
      }
      return
    }
  }
}

func.func @main(%text: tensor<3xi32>) -> tensor<3xi32> {
  %printed = flow.dispatch @printer::@print(%text) : (tensor<3xi32>) -> %text
  return %printed : tensor<3xi32>
}
