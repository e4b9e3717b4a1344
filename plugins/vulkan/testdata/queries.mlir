// about: Asks what a variant's condition would: the widths of floats and integers, and whether there are 16-bit floats.
// compile: --iree-hal-target-device=vulkan
func.func @main() -> (i32, i32, i32) {
  %first = arith.constant 0 : index
  %device = hal.devices.get %first : !hal.device
  %found0, %floats = hal.device.query<%device : !hal.device> key("hal.dispatch" :: "compute.bitwidths.fp") : i1, i32 = -1 : i32
  %found1, %integers = hal.device.query<%device : !hal.device> key("hal.dispatch" :: "compute.bitwidths.int") : i1, i32 = -1 : i32
  %found2, %half = hal.device.query<%device : !hal.device> key("vulkan.feature" :: "shader_float16") : i1, i32 = -1 : i32
  return %floats, %integers, %half : i32, i32, i32
}
