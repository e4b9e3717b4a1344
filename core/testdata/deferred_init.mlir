// about: An initializer that leaves a fill waiting for a fence, which only a later call signals.
// compile:
util.global private @go : !hal.fence
util.global private @filled : !hal.fence
util.global private @word : !hal.buffer

util.initializer {
  %start = arith.constant 0 : index
  %size = arith.constant 4 : index
  %any = arith.constant -1 : i64
  %sevens = arith.constant 0x07070707 : i32
  %device = hal.devices.get %start : !hal.device
  %allocator = hal.device.allocator<%device : !hal.device> : !hal.allocator
  %type = hal.memory_type<"DeviceLocal"> : i32
  %usage = hal.buffer_usage<"Transfer"> : i32
  %word = hal.allocator.allocate<%allocator : !hal.allocator> affinity(%any) type(%type) usage(%usage) : !hal.buffer{%size}
  %go = hal.fence.create device(%device : !hal.device) flags("None") : !hal.fence
  %filled = hal.fence.create device(%device : !hal.device) flags("None") : !hal.fence
  hal.device.queue.fill<%device : !hal.device> affinity(%any) wait(%go) signal(%filled)
      target(%word : !hal.buffer)[%start] length(%size) pattern(%sevens : i32) flags("None")
  util.global.store %go, @go : !hal.fence
  util.global.store %filled, @filled : !hal.fence
  util.global.store %word, @word : !hal.buffer
  util.return
}

util.func public @finish() -> i32 {
  %start = arith.constant 0 : index
  %forever = arith.constant -1 : i32
  %go = util.global.load @go : !hal.fence
  %filled = util.global.load @filled : !hal.fence
  hal.fence.signal<%go : !hal.fence>
  %status = hal.fence.await until([%filled]) timeout_millis(%forever) flags("None") : i32
  util.status.check_ok %status
  %word = util.global.load @word : !hal.buffer
  %value = hal.buffer.load<%word : !hal.buffer>[%start] : i32
  util.return %value : i32
}
