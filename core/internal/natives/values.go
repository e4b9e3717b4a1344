package natives

import (
	"github.com/ireerun/ireerun/core/internal/command"
	"github.com/ireerun/ireerun/core/internal/memory"
	"github.com/ireerun/ireerun/core/internal/sched"
	"github.com/ireerun/ireerun/core/vm"
)

// This file reads the arguments of natives. A ref's type has been checked against the native's declaration.

func i32(v vm.Value) int64  { return int64(int32(v.Bits)) }
func i64(v vm.Value) int64  { return int64(v.Bits) }
func u32(v vm.Value) uint32 { return uint32(v.Bits) }

func flag(set bool) vm.Value {
	if set {
		return vm.Value{Bits: 1}
	}
	return vm.Value{}
}

func bufferOf(v vm.Value) *Buffer                 { return v.Ref.(*Buffer) }
func bytesOf(v vm.Value) *vm.Buffer               { return v.Ref.(*vm.Buffer) }
func deviceOf(v vm.Value) *Device                 { return v.Ref.(*Device) }
func executableOf(v vm.Value) *command.Executable { return v.Ref.(*command.Executable) }
func recordingOf(v vm.Value) *command.Recording   { return v.Ref.(*command.Recording) }
func viewOf(v vm.Value) *View                     { return v.Ref.(*View) }

func pointsOf(v vm.Value) sched.Points {
	if v.Ref == nil {
		return nil
	}
	return v.Ref.(*Fence).Points()
}

// group splits a repeated group of tuples, which starts with its count, off the front of args.
func group(args []vm.Value, width int) (items, rest []vm.Value) {
	end := 1 + int(args[0].Bits)*width
	return args[1:end], args[end:]
}

// items returns a repeated group of single values that is the last of the arguments.
func items(args []vm.Value) []vm.Value { return args[1:] }

func gridOf(xyz []vm.Value) [3]uint32 { return [3]uint32{u32(xyz[0]), u32(xyz[1]), u32(xyz[2])} }

func wordsOf(values []vm.Value) []uint32 {
	words := make([]uint32, len(values))
	for i, v := range values {
		words[i] = u32(v)
	}
	return words
}

// extent checks part of a vm.buffer, and returns it as a range with no block.
func extent(buffer *vm.Buffer, offset, length int64) (memory.Range, error) {
	return memory.Range{Length: buffer.Len()}.Slice(offset, length)
}

func slice(buffer *vm.Buffer, offset, length int64) ([]byte, error) {
	part, err := extent(buffer, offset, length)
	if err != nil {
		return nil, err
	}
	data, err := buffer.Bytes()
	if err != nil {
		return nil, err
	}
	return data[part.Offset:part.End()], nil
}

// dataOf returns the content of a vm.buffer, or nothing for a null one.
func dataOf(v vm.Value) ([]byte, error) {
	if v.Ref == nil {
		return nil, nil
	}
	return bytesOf(v).Bytes()
}

// longestName is the most that is read of a name.
const longestName = 64 << 10

// textOf is for names. One that is absurdly long, or cannot be read, is a name that nothing has.
func textOf(v vm.Value) string {
	if v.Ref == nil {
		return ""
	}
	data, err := slice(bytesOf(v), 0, min(bytesOf(v).Len(), longestName))
	if err != nil {
		return "(unreadable)"
	}
	return string(data)
}
