package natives

import (
	"github.com/ireerun/ireerun/core/internal/command"
	"github.com/ireerun/ireerun/core/internal/device"
	"github.com/ireerun/ireerun/core/internal/memory"
	"github.com/ireerun/ireerun/core/internal/sched"
	"github.com/ireerun/ireerun/core/vm"
	"github.com/ireerun/ireerun/internal/status"
)

// onQueue is how every queue operation starts: a device, a queue affinity, a wait fence and a signal fence.
const onQueue = "device I fence? fence? "

// queueOp is the arguments that every queue operation starts with.
type queueOp struct {
	*Host
	common *[4]vm.Value
}

// queued makes a handler of a function that takes a queue operation's own arguments.
func queued(run func(q queueOp, args, results []vm.Value) error) handler {
	return func(h *Host, args, results []vm.Value) error {
		return run(queueOp{h, (*[4]vm.Value)(args)}, args[4:], results)
	}
}

func (q queueOp) deviceSession() (*device.Session, error) { return q.session(q.common[0]) }
func (q queueOp) wait() sched.Points                      { return pointsOf(q.common[2]) }
func (q queueOp) signal() vm.Value                        { return q.common[3] }

func (q queueOp) step() sched.Step {
	return sched.Step{Call: &q.Call, Wait: q.wait(), Signal: pointsOf(q.signal()), Origin: q.origin()}
}

// barrier signals once the wait is reached. Most steps of compiled code are barriers whose signal fence is new, and
// that fence can simply stand for the wait from here on. Only the call's own fences are stood for, since the module
// could go on to signal or fail one.
func (q queueOp) barrier() error {
	wait := q.wait()
	fence, _ := q.signal().Ref.(*Fence)
	if fence == nil || fence.pending == nil || !q.Made(wait) {
		return q.step().Barrier()
	}
	*fence = Fence{points: wait}
	return nil
}

func queueNatives() []native {
	const table = " [ buffer? I I ]"
	return []native{
		{"device.queue.alloca", onQueue + "I i i I I", "r", queued(queueAlloca)},
		{"device.queue.alloca", onQueue + "i i i I", "r", queued(queueAlloca)},
		{"device.queue.dealloca", onQueue + "buffer I", "v", queued(queueDealloca)},
		{"device.queue.dealloca", onQueue + "buffer", "v", queued(queueDealloca)},
		{"device.queue.barrier", onQueue + "I", "v", queued(queueBarrier)},
		{"device.queue.fill", onQueue + "buffer I I I i I", "v", queued(queueFill)},
		{"device.queue.update", onQueue + "bytes I buffer I I I", "v", queued(queueUpdate)},
		{"device.queue.copy", onQueue + "buffer I buffer I I I", "v", queued(queueCopy)},
		{"device.queue.read", onQueue + "file I buffer I I I", "v", queued(queueRead)},
		{"device.queue.read", onQueue + "file I buffer I I i", "v", queued(queueRead)},
		{"device.queue.write", onQueue + "buffer I file I I I", "v", queued(queueWrite)},
		{"device.queue.write", onQueue + "buffer I file I I i", "v", queued(queueWrite)},
		{"device.queue.execute", onQueue + "commands? I", "v", queued(queueExecute)},
		{"device.queue.execute", onQueue + "[ commands ]", "v", queued(queueExecuteList)},
		{"device.queue.execute.indirect", onQueue + "commands I" + table, "v", queued(queueExecuteIndirectWithFlags)},
		{"device.queue.execute.indirect", onQueue + "commands" + table, "v", queued(queueExecuteIndirect)},
		{"device.queue.flush", "device I", "v", nothing},
		{"ex.file.from_memory", "device I i bytes I I i", "r", fileFromMemory},
	}
}

// guardedCost counts a guarded block's descriptor and mappings, which run out long before its bytes do.
const guardedCost = 64 << 10

// queueAlloca picks its memory at once, so that running out is an error of the call that asked. That memory may still
// be in use by work that the wait fence comes after.
func queueAlloca(q queueOp, args, results []vm.Value) error {
	kind, size := kindOf(args[1], args[2]), i64(args[3])
	s, err := q.deviceSession()
	if err != nil {
		return err
	}
	if err := q.limitRunAhead(size); err != nil {
		return err
	}
	after := q.ClockAt(q.wait())
	r, err := q.Env.heap(s, kind).Allocate(q.Context, size, &after)
	if err != nil {
		return err
	}
	if len(after.Positions()) > 0 && !r.Block.Recycled() {
		q.runAhead += size
		if s.Memory.Guarded() {
			q.runAhead += guardedCost
		}
	}
	r.Block.MarkQueued()
	results[0].Ref = NewBuffer(r)
	return q.barrier()
}

// queueDealloca frees nothing: a block retires with its last reference, whenever the module drops that.
func queueDealloca(q queueOp, args, _ []vm.Value) error {
	bufferOf(args[0]).Block.Deallocate()
	return q.barrier()
}

// limitRunAhead lets the device catch up with a loop that cannot reuse its blocks, as when each step needs larger ones.
func (q queueOp) limitRunAhead(size int64) error {
	const freeBytes, freeBlocks = 8 << 20, 4
	if q.Detached() || q.runAhead <= freeBytes || q.runAhead/freeBlocks <= size {
		return nil
	}
	q.runAhead = 0
	return q.CatchUp(q.wait(), q.origin())
}

func queueBarrier(q queueOp, _, _ []vm.Value) error { return q.barrier() }

// once queues what record records.
func (q queueOp) once(record func(*command.Recording) error) error {
	s, err := q.deviceSession()
	if err != nil {
		return err
	}
	return s.Once(q.step(), record)
}

// onHost runs action between the operation's fences.
func (q queueOp) onHost(action func() error) error {
	if err := q.Wait(q.wait(), sched.Forever, q.origin()); err != nil {
		return err
	}
	if err := action(); err != nil {
		return err
	}
	return q.barrier()
}

func queueFill(q queueOp, args, _ []vm.Value) error {
	buffer, offset, length := bufferOf(args[0]), i64(args[1]), i64(args[2])
	pattern, patternSize := u32(args[3]), i32(args[4])
	target, err := buffer.Slice(offset, length)
	if err != nil {
		return err
	}
	return q.once(func(r *command.Recording) error { return r.Fill(command.Operand{Range: target}, pattern, patternSize) })
}

// transfer is the arguments of every queue operation that moves bytes.
type transfer struct {
	source, target                     vm.Value
	sourceOffset, targetOffset, length int64
}

func transferOf(args []vm.Value) transfer {
	return transfer{source: args[0], sourceOffset: i64(args[1]), target: args[2], targetOffset: i64(args[3]), length: i64(args[4])}
}

func queueCopy(q queueOp, args, _ []vm.Value) error {
	t := transferOf(args)
	source, err := bufferOf(t.source).Slice(t.sourceOffset, t.length)
	if err != nil {
		return err
	}
	return q.copyToTarget(t, source)
}

func queueUpdate(q queueOp, args, _ []vm.Value) error {
	t := transferOf(args)
	return q.uploadToTarget(t, bytesOf(t.source), t.sourceOffset, t.length)
}

func (q queueOp) copyToTarget(t transfer, source memory.Range) error {
	target, err := bufferOf(t.target).Slice(t.targetOffset, source.Length)
	if err != nil {
		return err
	}
	s, err := q.deviceSession()
	if err != nil {
		return err
	}
	return s.Copy(q.step(), target, source)
}

func (q queueOp) uploadToTarget(t transfer, data *vm.Buffer, offset, length int64) error {
	s, err := q.deviceSession()
	if err != nil {
		return err
	}
	source, err := q.share(s.Memory, data, offset, length)
	if err != nil {
		return err
	}
	defer source.Block.Release()
	return q.copyToTarget(t, source)
}

func queueExecute(q queueOp, args, _ []vm.Value) error {
	commands := args[0]
	return q.execute(commands, nil)
}

func queueExecuteList(q queueOp, args, _ []vm.Value) error {
	switch list := items(args); len(list) {
	case 0:
		return q.barrier()
	case 1:
		return q.execute(list[0], nil)
	}
	return status.Errorf(status.Unimplemented, "a submission has more than one command buffer, which no compiler writes")
}

// entryWidth is the arguments of one entry of a binding table.
const entryWidth = 3

func queueExecuteIndirect(q queueOp, args, _ []vm.Value) error {
	commands := args[0]
	entries, _ := group(args[1:], entryWidth)
	return q.execute(commands, entries)
}

func queueExecuteIndirectWithFlags(q queueOp, args, _ []vm.Value) error {
	commands := args[0]
	entries, _ := group(args[2:], entryWidth)
	return q.execute(commands, entries)
}

func (q queueOp) execute(commands vm.Value, entries []vm.Value) error {
	if commands.Ref == nil {
		return q.barrier()
	}
	table := make([]memory.Range, 0, 16)
	for ; len(entries) > 0; entries = entries[entryWidth:] {
		buffer, offset, length := entries[0], i64(entries[1]), i64(entries[2])
		if buffer.Ref == nil {
			table = append(table, memory.Range{})
			continue
		}
		entry, err := bufferOf(buffer).Slice(offset, length)
		if err != nil {
			return err
		}
		table = append(table, entry)
	}
	step := q.step()
	step.WorkSize = bufferSize * int64(len(table))
	return recordingOf(commands).Submit(step, table)
}
