// about: Squares on a CPU, doubles on a Vulkan device, and adds the input on the CPU again.
// compile: --iree-hal-target-device=cpu=local --iree-hal-target-device=gpu=vulkan --iree-hal-default-device=cpu --iree-hal-local-target-device-backends=vmvx
module attributes {stream.topology = #hal.device.topology<links = [
  (@cpu -> @gpu = {transparent_access = true}),
  (@gpu -> @cpu = {transparent_access = true})
]>} {
  func.func @main(%x: tensor<4xi32>) -> tensor<4xi32> {
    %square = arith.muli %x, %x : tensor<4xi32>
    %there = flow.tensor.transfer %square : tensor<4xi32> to #hal.device.promise<@gpu>
    %double = arith.addi %there, %there : tensor<4xi32>
    %back = flow.tensor.transfer %double : tensor<4xi32> to #hal.device.promise<@cpu>
    %sum = arith.addi %back, %x : tensor<4xi32>
    return %sum : tensor<4xi32>
  }
}
