package natives

import (
	"github.com/ireerun/ireerun/core/internal/device"
	"github.com/ireerun/ireerun/core/internal/sched"
	"github.com/ireerun/ireerun/core/vm"
	"github.com/ireerun/ireerun/internal/status"
)

// onQueue is how every queue operation starts: a device, a queue affinity, a wait fence and a signal fence.
const onQueue = "device I fence? fence? "

func queueNatives() []native {
	const table = " [ buffer? I I ]"
	return []native{
		{"device.queue.alloca", onQueue + "I i i I I", "r", queueAlloca},
		{"device.queue.alloca", onQueue + "i i i I", "r", queueAlloca},
		// Memory goes back to the pool with its last reference, and queued work holds one. So a dealloca only orders.
		{"device.queue.dealloca", onQueue + "buffer I", "v", queueBarrier},
		{"device.queue.dealloca", onQueue + "buffer", "v", queueBarrier},
		{"device.queue.barrier", onQueue + "I", "v", queueBarrier},
		{"device.queue.fill", onQueue + "buffer I I I i I", "v", queueFill},
		{"device.queue.update", onQueue + "bytes I buffer I I I", "v", queueUpdate},
		{"device.queue.copy", onQueue + "buffer I buffer I I I", "v", queueCopy},
		{"device.queue.read", onQueue + "file I buffer I I I", "v", queueRead},
		{"device.queue.read", onQueue + "file I buffer I I i", "v", queueRead},
		{"device.queue.write", onQueue + "buffer I file I I I", "v", queueWrite},
		{"device.queue.write", onQueue + "buffer I file I I i", "v", queueWrite},
		{"device.queue.execute", onQueue + "commands? I", "v", func(c *Call, args, _ []vm.Value) error { return execute(c, args, args[4], nil) }},
		{"device.queue.execute", onQueue + "[ commands ]", "v", queueExecuteList},
		{"device.queue.execute.indirect", onQueue + "commands I" + table, "v", func(c *Call, args, _ []vm.Value) error { return execute(c, args, args[4], args[7:]) }},
		{"device.queue.execute.indirect", onQueue + "commands" + table, "v", func(c *Call, args, _ []vm.Value) error { return execute(c, args, args[4], args[6:]) }},
		{"device.queue.flush", "device I", "v", nothing},
		{"ex.file.from_memory", "device I i bytes I I i", "r", fileFromMemory},
	}
}

// queueAlloca allocates at once, so that running out of memory is an error of the call that asked.
func queueAlloca(c *Call, args, results []vm.Value) error {
	s, err := c.session(args[0])
	if err != nil {
		return err
	}
	r, err := c.allocate(s, args[5].Bits, args[6].Bits, i64(args[7]))
	if err != nil {
		return err
	}
	results[0].Ref = NewBuffer(r)
	return queueBarrier(c, args, nil)
}

func queueBarrier(c *Call, args, _ []vm.Value) error {
	return c.Barrier(pointsOf(args[2]), pointsOf(args[3]), c.origin())
}

// once queues what record records, on the device and between the fences that args start with.
func (c *Call) once(args []vm.Value, record func(*device.Recording) error) error {
	s, err := c.session(args[0])
	if err != nil {
		return err
	}
	return s.Once(&c.Call, pointsOf(args[2]), pointsOf(args[3]), c.origin(), record)
}

func queueFill(c *Call, args, _ []vm.Value) error {
	target, err := bufferOf(args[4]).Slice(i64(args[5]), i64(args[6]))
	if err != nil {
		return err
	}
	return c.once(args, func(r *device.Recording) error {
		return r.Fill(device.Operand{Range: target}, uint32(args[7].Bits), i32(args[8]))
	})
}

func queueCopy(c *Call, args, _ []vm.Value) error {
	source, err := bufferOf(args[4]).Slice(i64(args[5]), i64(args[8]))
	if err != nil {
		return err
	}
	return c.copyTo(args, source)
}

// copyTo queues a copy of source to the buffer and offset that args have sixth and seventh.
func (c *Call) copyTo(args []vm.Value, source device.Range) error {
	target, err := bufferOf(args[6]).Slice(i64(args[7]), source.Length)
	if err != nil {
		return err
	}
	return c.once(args, func(r *device.Recording) error {
		return r.Copy(device.Operand{Range: target}, device.Operand{Range: source})
	})
}

func (c *Call) upload(args []vm.Value, data *vm.Buffer, offset, length int64) error {
	s, err := c.session(args[0])
	if err != nil {
		return err
	}
	source, err := c.share(s, data, offset, length)
	if err != nil {
		return err
	}
	defer source.Block.Release()
	return c.copyTo(args, source)
}

func queueUpdate(c *Call, args, _ []vm.Value) error {
	return c.upload(args, bytesOf(args[4]), i64(args[5]), i64(args[8]))
}

// memoryFile is a hal.file over part of a vm.buffer.
type memoryFile struct {
	data   *vm.Buffer
	extent device.Range
}

func (*memoryFile) RefType() string { return "hal.file" }
func (f *memoryFile) Retain()       { f.data.Retain() }
func (f *memoryFile) Release()      { f.data.Release() }

func fileFromMemory(_ *Call, args, results []vm.Value) error {
	data := bytesOf(args[3])
	extent, err := device.Range{Length: data.Len()}.Slice(i64(args[4]), i64(args[5]))
	if err == nil {
		data.Retain()
		results[0].Ref = &memoryFile{data, extent}
	}
	return err
}

func queueRead(c *Call, args, _ []vm.Value) error {
	file := args[4].Ref.(*memoryFile)
	part, err := file.extent.Slice(i64(args[5]), i64(args[8]))
	if err != nil {
		return err
	}
	if file.data.Writable() { // Its content counts from when the wait is reached.
		if err := c.Wait(pointsOf(args[2]), sched.Forever, c.origin()); err != nil {
			return err
		}
	}
	return c.upload(args, file.data, part.Offset, part.Length)
}

// queueWrite blocks, since no plugin may write to the host's own memory.
func queueWrite(c *Call, args, _ []vm.Value) error {
	source, err := bufferOf(args[4]).Slice(i64(args[5]), i64(args[8]))
	if err != nil {
		return err
	}
	file := args[6].Ref.(*memoryFile)
	part, err := file.extent.Slice(i64(args[7]), source.Length)
	if err != nil {
		return err
	}
	if !file.data.Writable() {
		return status.Errorf(status.PermissionDenied, "the file is over a constant, and cannot be written")
	}
	return c.onHost(args, func() error {
		target, err := slice(file.data, part.Offset, part.Length)
		if err != nil {
			return err
		}
		return source.Read(c.Context, target)
	})
}

// onHost runs step between the fences that args start with.
func (c *Call) onHost(args []vm.Value, step func() error) error {
	if err := c.Wait(pointsOf(args[2]), sched.Forever, c.origin()); err != nil {
		return err
	}
	if err := step(); err != nil {
		return err
	}
	return c.Barrier(nil, pointsOf(args[3]), c.origin())
}

func queueExecuteList(c *Call, args, _ []vm.Value) error {
	switch list, _ := group(args[4:], 1); len(list) {
	case 0:
		return queueBarrier(c, args, nil)
	case 1:
		return execute(c, args, list[0], nil)
	}
	return status.Errorf(status.Unimplemented, "a submission has more than one command buffer, which no compiler writes")
}

func execute(c *Call, args []vm.Value, commands vm.Value, entries []vm.Value) error {
	if commands.Ref == nil {
		return queueBarrier(c, args, nil)
	}
	table := make([]device.Range, 0, 16)
	for ; len(entries) > 0; entries = entries[3:] {
		var entry device.Range
		if entries[0].Ref != nil {
			var err error
			if entry, err = bufferOf(entries[0]).Slice(i64(entries[1]), i64(entries[2])); err != nil {
				return err
			}
		}
		table = append(table, entry)
	}
	return recordingOf(commands).Submit(&c.Call, pointsOf(args[2]), pointsOf(args[3]), table, c.origin())
}
