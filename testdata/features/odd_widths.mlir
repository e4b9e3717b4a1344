// about: Integers that the compiler stores in more bits than they have.
// compile: --iree-llvmcpu-debug-symbols=false
// run: --function=narrow --input='4xi64=1 -2 3 20'
// want: 4xi6=1 -2 3 20
func.func @narrow(%x: tensor<4xi64>) -> (tensor<4xi6>, tensor<4xi24>, tensor<4xi33>) {
  %a = arith.trunci %x : tensor<4xi64> to tensor<4xi6>
  %b = arith.trunci %x : tensor<4xi64> to tensor<4xi24>
  %c = arith.trunci %x : tensor<4xi64> to tensor<4xi33>
  return %a, %b, %c : tensor<4xi6>, tensor<4xi24>, tensor<4xi33>
}

func.func @sum(%a: tensor<4xi6>, %b: tensor<4xi24>, %c: tensor<4xi33>) -> tensor<4xi64> {
  %x = arith.extsi %a : tensor<4xi6> to tensor<4xi64>
  %y = arith.extsi %b : tensor<4xi24> to tensor<4xi64>
  %z = arith.extsi %c : tensor<4xi33> to tensor<4xi64>
  %xy = arith.addi %x, %y : tensor<4xi64>
  %r = arith.addi %xy, %z : tensor<4xi64>
  return %r : tensor<4xi64>
}

func.func @twice(%x: tensor<4xi6>) -> tensor<4xi6> {
  %r = arith.addi %x, %x : tensor<4xi6>
  return %r : tensor<4xi6>
}

func.func @middle(%x: tensor<4xui12>) -> tensor<2xui12> {
  %r = tensor.extract_slice %x[1][2][1] : tensor<4xui12> to tensor<2xui12>
  return %r : tensor<2xui12>
}
