package natives

import (
	"github.com/ireerun/ireerun/core/internal/device"
	"github.com/ireerun/ireerun/core/vm"
)

func commandNatives() []native {
	const bindings = " [ i ] [ i i buffer? I I ]"
	return []native{
		{"command_buffer.create", "device i i I i", "r", commandsCreate},
		{"command_buffer.finalize", "commands", "v", commandsFinalize},
		{"command_buffer.execution_barrier", "commands i i I", "v", commandsBarrier},
		{"command_buffer.execution_barrier", "commands i i i", "v", commandsBarrier},
		{"command_buffer.fill_buffer", "commands buffer? I I i I i I", "v", commandsFill},
		{"command_buffer.fill_buffer", "commands buffer? I I i i i", "v", commandsFill},
		{"command_buffer.update_buffer", "commands bytes I buffer? I I i I", "v", commandsUpdate},
		{"command_buffer.update_buffer", "commands bytes I buffer? I I i", "v", commandsUpdate},
		{"command_buffer.copy_buffer", "commands i i buffer? I buffer? I I I", "v", commandsCopy},
		{"command_buffer.copy_buffer", "commands i i buffer? I buffer? I I", "v", commandsCopy},
		{"command_buffer.dispatch", "commands executable I i i i I" + bindings, "v", commandsDispatch},
		{"command_buffer.dispatch", "commands executable i i i i I" + bindings, "v", commandsDispatch},
		{"command_buffer.dispatch.indirect", "commands executable I i buffer? I I" + bindings, "v", commandsDispatchIndirect},
		{"command_buffer.dispatch.indirect", "commands executable i i buffer? I I" + bindings, "v", commandsDispatchIndirect},
		// These are hints. All memory here is coherent once a submission has completed.
		{"command_buffer.begin_debug_group", "commands bytes", "v", nothing},
		{"command_buffer.end_debug_group", "commands", "v", nothing},
		{"command_buffer.advise_buffer", "commands buffer? I I I i", "v", nothing},
		{"command_buffer.flush_buffer", "commands i buffer? I I", "v", nothing},
		{"command_buffer.invalidate_buffer", "commands i buffer? I I", "v", nothing},
	}
}

func recordingOf(v vm.Value) *device.Recording { return v.Ref.(*device.Recording) }

// operand is part of a buffer, or of a slot if the buffer is null.
func operand(buffer, slot vm.Value, offset, length int64) (device.Operand, error) {
	if buffer.Ref == nil {
		return device.Operand{Slot: int(i32(slot)), Range: device.Range{Offset: offset, Length: length}}, nil
	}
	r, err := bufferOf(buffer).Slice(offset, length)
	return device.Operand{Range: r}, err
}

func commandsCreate(c *Call, args, results []vm.Value) error {
	s, err := c.session(args[0])
	if err == nil {
		results[0].Ref = s.NewRecording()
	}
	return err
}

func commandsFinalize(_ *Call, args, _ []vm.Value) error {
	recordingOf(args[0]).Finish()
	return nil
}

func commandsBarrier(_ *Call, args, _ []vm.Value) error { return recordingOf(args[0]).Barrier() }

func commandsFill(_ *Call, args, _ []vm.Value) error {
	target, err := operand(args[1], args[4], i64(args[2]), i64(args[3]))
	if err != nil {
		return err
	}
	return recordingOf(args[0]).Fill(target, uint32(args[5].Bits), i32(args[6]))
}

func commandsUpdate(_ *Call, args, _ []vm.Value) error {
	target, err := operand(args[3], args[6], i64(args[4]), i64(args[5]))
	if err != nil {
		return err
	}
	data, err := slice(bytesOf(args[1]), i64(args[2]), target.Length)
	if err != nil {
		return err
	}
	return recordingOf(args[0]).Update(target, data)
}

func commandsCopy(_ *Call, args, _ []vm.Value) error {
	source, err := operand(args[3], args[1], i64(args[4]), i64(args[7]))
	if err != nil {
		return err
	}
	target, err := operand(args[5], args[2], i64(args[6]), i64(args[7]))
	if err != nil {
		return err
	}
	return recordingOf(args[0]).Copy(target, source)
}

func gridOf(args []vm.Value) [3]uint32 {
	return [3]uint32{uint32(args[0].Bits), uint32(args[1].Bits), uint32(args[2].Bits)}
}

func wordsOf(values []vm.Value) []uint32 {
	words := make([]uint32, len(values))
	for i, v := range values {
		words[i] = uint32(v.Bits)
	}
	return words
}

func commandsDispatch(_ *Call, args, _ []vm.Value) error {
	return recordDispatch(args, device.Dispatch{Grid: gridOf(args[3:])})
}

func commandsDispatchIndirect(_ *Call, args, _ []vm.Value) error {
	counts, err := operand(args[4], args[3], i64(args[5]), 12)
	if err != nil {
		return err
	}
	return recordDispatch(args, device.Dispatch{Indirect: &counts})
}

func recordDispatch(args []vm.Value, d device.Dispatch) error {
	const bindingWidth = 5
	constants, rest := group(args[7:], 1)
	bindings, _ := group(rest, bindingWidth)
	d.Executable, d.Export, d.Constants = args[1].Ref.(*device.Executable), i64(args[2]), wordsOf(constants)
	d.Bindings = make([]device.Operand, len(bindings)/bindingWidth)
	for i := range d.Bindings {
		b := bindings[i*bindingWidth:]
		var err error
		if d.Bindings[i], err = operand(b[2], b[1], i64(b[3]), i64(b[4])); err != nil {
			return err
		}
	}
	return recordingOf(args[0]).Dispatch(d)
}
