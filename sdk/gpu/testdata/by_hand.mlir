// about: Dispatches that the compiler does not write by itself, for either GPU. This release names an export by its position.
// compile: --iree-hal-target-device=hip,cuda --iree-hal-default-device=gpu --iree-rocm-target=gfx942
// release: 3.11
util.global private @gpu = #hal.device.select<[#hal.device.alias<"hip"> : !hal.device, #hal.device.alias<"cuda"> : !hal.device]> : !hal.device

stream.executable private @kernels {
  // With a constant grid, the compiler would fold the workgroup's id.
  stream.executable.export public @mark_rows workgroups(%rows: index) -> (index, index, index) {
    %one = arith.constant 1 : index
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

// The compiler drops a kernel that only hand-written commands use.
func.func @keep_kernel(%ids: tensor<75600xi32>, %rows: index) -> tensor<75600xi32> {
  %marked = flow.dispatch @kernels::@mark_rows[%rows](%ids) : (tensor<75600xi32>) -> %ids
  return %marked : tensor<75600xi32>
}

// The indirect twin of tall_grid: it reads its grid from a 3xi32 tensor, and returns the id of the last row.
util.func public @indirect(%grid: !hal.buffer_view) -> i32 attributes {iree.abi.stub} {
  %start = arith.constant 0 : index
  %size = arith.constant 302400 : index
  %id = util.call @run(%grid, %size, %start) : (!hal.buffer_view, index, index) -> i32
  util.return %id : i32
}

// The same, with the output bound at an offset in a buffer of a given size.
util.func public @far(%grid: !hal.buffer_view, %size: i64, %offset: i64) -> i32 attributes {iree.abi.stub} {
  %bytes = arith.index_cast %size : i64 to index
  %start = arith.index_cast %offset : i64 to index
  %id = util.call @run(%grid, %bytes, %start) : (!hal.buffer_view, index, index) -> i32
  util.return %id : i32
}

util.func private @run(%grid: !hal.buffer_view, %size: index, %start: index) -> i32 {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %four = arith.constant 4 : index
  %any = arith.constant -1 : i64
  %forever = arith.constant -1 : i32
  %blank = arith.constant -1 : i32
  %local = hal.memory_type<"DeviceLocal"> : i32
  %usage = hal.buffer_usage<"Transfer|DispatchStorage"> : i32
  %device = util.global.load @gpu : !hal.device
  %allocator = hal.device.allocator<%device : !hal.device> : !hal.allocator
  %ids = hal.allocator.allocate<%allocator : !hal.allocator> affinity(%any) type(%local) usage(%usage) : !hal.buffer{%size}
  %counts = hal.buffer_view.buffer<%grid : !hal.buffer_view> : !hal.buffer
  %length = arith.subi %size, %start : index
  %executable = hal.executable.lookup device(%device : !hal.device) executable(@kernels) : !hal.executable

  %commands = hal.command_buffer.create device(%device : !hal.device) mode(OneShot) categories("Transfer|Dispatch") affinity(%any) : !hal.command_buffer
  hal.command_buffer.fill_buffer<%commands : !hal.command_buffer> target(%ids : !hal.buffer)[%start, %four] pattern(%blank : i32) flags("None")
  hal.command_buffer.execution_barrier<%commands : !hal.command_buffer> source(Transfer) target(Dispatch) flags("None")
  hal.command_buffer.dispatch.indirect<%commands : !hal.command_buffer> target(%executable : !hal.executable)[%zero]
      workgroups(%counts : !hal.buffer)[%zero] bindings([(%ids : !hal.buffer)[%start, %length]]) flags("None")
  hal.command_buffer.finalize<%commands : !hal.command_buffer>
  %now = util.null : !hal.fence
  %done = hal.fence.create device(%device : !hal.device) flags("None") : !hal.fence
  hal.device.queue.execute<%device : !hal.device> affinity(%any) wait(%now) signal(%done) commands(%commands) flags("None")
  %status = hal.fence.await until([%done]) timeout_millis(%forever) flags("None") : i32
  util.status.check_ok %status, "the dispatch failed"

  %count = hal.buffer.load<%counts : !hal.buffer>[%four] : i32
  %rows = arith.index_cast %count : i32 to index
  %some = arith.maxui %rows, %one : index
  %last = arith.subi %some, %one : index
  %bytes = arith.muli %last, %four : index
  %where = arith.addi %start, %bytes : index
  %id = hal.buffer.load<%ids : !hal.buffer>[%where] : i32
  util.return %id : i32
}
