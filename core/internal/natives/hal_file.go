package natives

import (
	"github.com/ireerun/ireerun/core/internal/memory"
	"github.com/ireerun/ireerun/core/internal/sched"
	"github.com/ireerun/ireerun/core/vm"
	"github.com/ireerun/ireerun/internal/status"
)

// memoryFile is a hal.file over part of a vm.buffer.
type memoryFile struct {
	data   *vm.Buffer
	extent memory.Range
}

func (*memoryFile) RefType() string { return "hal.file" }
func (f *memoryFile) Retain()       { f.data.Retain() }
func (f *memoryFile) Release()      { f.data.Release() }

func fileFromMemory(_ *Host, args, results []vm.Value) error {
	data, offset, length := bytesOf(args[3]), i64(args[4]), i64(args[5])
	part, err := extent(data, offset, length)
	if err != nil {
		return err
	}
	data.Retain()
	results[0].Ref = &memoryFile{data, part}
	return nil
}

func queueRead(q queueOp, args, _ []vm.Value) error {
	t := transferOf(args)
	file := t.source.Ref.(*memoryFile)
	part, err := file.extent.Slice(t.sourceOffset, t.length)
	if err != nil {
		return err
	}
	if file.data.Writable() { // Its content counts from when the wait is reached.
		if err := q.Wait(q.wait(), sched.Forever, q.origin()); err != nil {
			return err
		}
	}
	return q.uploadToTarget(t, file.data, part.Offset, part.Length)
}

// queueWrite blocks, since no plugin may write to the host's own memory.
func queueWrite(q queueOp, args, _ []vm.Value) error {
	t := transferOf(args)
	source, err := bufferOf(t.source).Slice(t.sourceOffset, t.length)
	if err != nil {
		return err
	}
	file := t.target.Ref.(*memoryFile)
	part, err := file.extent.Slice(t.targetOffset, source.Length)
	if err != nil {
		return err
	}
	if !file.data.Writable() {
		return status.Errorf(status.PermissionDenied, "the file is over a constant, and cannot be written")
	}
	return q.onHost(func() error {
		target, err := slice(file.data, part.Offset, part.Length)
		if err != nil {
			return err
		}
		return source.Read(q.Context, target)
	})
}
