// about: Functions that use memory which is not theirs: unwritten, past the end of a constant, or freed.
// compile:
stream.executable private @kernels {
  stream.executable.export public @forget workgroups() -> (index, index, index) {
    %one = arith.constant 1 : index
    stream.return %one, %one, %one : index, index, index
  }
  stream.executable.export public @pick workgroups() -> (index, index, index) {
    %one = arith.constant 1 : index
    stream.return %one, %one, %one : index, index, index
  }
  builtin.module {
    // It writes only the first element.
    func.func @forget(%in_binding: !stream.binding, %out_binding: !stream.binding) {
      %zero = arith.constant 0 : index
      %in = stream.binding.subspan %in_binding[%zero] : !stream.binding -> memref<1xi32>
      %out = stream.binding.subspan %out_binding[%zero] : !stream.binding -> memref<1024xi32>
      %value = memref.load %in[%zero] : memref<1xi32>
      memref.store %value, %out[%zero] : memref<1024xi32>
      return
    }
    func.func @pick(%where_binding: !stream.binding, %table_binding: !stream.binding, %out_binding: !stream.binding) {
      %zero = arith.constant 0 : index
      %where = stream.binding.subspan %where_binding[%zero] : !stream.binding -> memref<1xi32>
      %table = stream.binding.subspan %table_binding[%zero] : !stream.binding -> memref<16xi32>
      %out = stream.binding.subspan %out_binding[%zero] : !stream.binding -> memref<1xi32>
      %at = memref.load %where[%zero] : memref<1xi32>
      %index = arith.index_cast %at : i32 to index
      %value = memref.load %table[%index] : memref<16xi32>
      memref.store %value, %out[%zero] : memref<1xi32>
      return
    }
  }
}

func.func @twice(%x: tensor<1024xi32>) -> tensor<1024xi32> {
  %y = arith.addi %x, %x : tensor<1024xi32>
  return %y : tensor<1024xi32>
}

func.func @unwritten(%x: tensor<1xi32>) -> tensor<1024xi32> {
  %y = flow.dispatch @kernels::@forget(%x) : (tensor<1xi32>) -> tensor<1024xi32>
  return %y : tensor<1024xi32>
}

func.func @square(%where: tensor<1xi32>) -> tensor<1xi32> {
  %table = arith.constant dense<[0, 1, 4, 9, 16, 25, 36, 49, 64, 81, 100, 121, 144, 169, 196, 225]> : tensor<16xi32>
  %y = flow.dispatch @kernels::@pick(%where, %table) : (tensor<1xi32>, tensor<16xi32>) -> tensor<1xi32>
  return %y : tensor<1xi32>
}

// It deallocates a result, and then picks from it.
util.func public @after_free(%where_view: !hal.buffer_view) -> !hal.buffer_view attributes {iree.abi.stub} {
  %c0 = arith.constant 0 : index
  %any = arith.constant -1 : i64
  %size = arith.constant 64 : index
  %pool = arith.constant 0 : i64
  %type = hal.memory_type<"DeviceLocal"> : i32
  %usage = hal.buffer_usage<"DispatchStorage"> : i32
  %none = util.null : !hal.fence
  %device = hal.devices.get %c0 : !hal.device
  %buffer = hal.device.queue.alloca<%device : !hal.device> affinity(%any) wait(%none) signal(%none) pool(%pool)
      type(%type) usage(%usage) flags("None") : !hal.buffer{%size}
  hal.device.queue.dealloca<%device : !hal.device> affinity(%any) wait(%none) signal(%none) buffer(%buffer : !hal.buffer) flags("None")
  %where = hal.tensor.import %where_view : !hal.buffer_view -> tensor<1xi32>
  %table = hal.tensor.import %buffer : !hal.buffer -> tensor<16xi32>
  %y = flow.dispatch @kernels::@pick(%where, %table) : (tensor<1xi32>, tensor<16xi32>) -> tensor<1xi32>
  %view = hal.tensor.export %y : tensor<1xi32> -> !hal.buffer_view
  util.return %view : !hal.buffer_view
}
