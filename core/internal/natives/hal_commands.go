package natives

import (
	"slices"

	"github.com/ireerun/ireerun/core/internal/command"
	"github.com/ireerun/ireerun/core/internal/memory"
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

// operand is part of a buffer, or of a slot if the buffer is null.
func operand(buffer, slot vm.Value, offset, length int64) (command.Operand, error) {
	if buffer.Ref == nil {
		return command.Operand{Slot: int(i32(slot)), Range: memory.Range{Offset: offset, Length: length}}, nil
	}
	r, err := bufferOf(buffer).Slice(offset, length)
	return command.Operand{Range: r}, err
}

func commandsCreate(h *Host, args, results []vm.Value) error {
	s, err := h.session(args[0])
	if err != nil {
		return err
	}
	recording := s.NewRecording()
	recording.CountIn(h.Quota)
	results[0].Ref = recording
	return nil
}

func commandsFinalize(_ *Host, args, _ []vm.Value) error {
	recordingOf(args[0]).Finish()
	return nil
}

func commandsBarrier(_ *Host, args, _ []vm.Value) error { return recordingOf(args[0]).Barrier() }

func commandsFill(_ *Host, args, _ []vm.Value) error {
	recording := recordingOf(args[0])
	buffer, offset, length, slot := args[1], i64(args[2]), i64(args[3]), args[4]
	pattern, patternSize := u32(args[5]), i32(args[6])
	target, err := operand(buffer, slot, offset, length)
	if err != nil {
		return err
	}
	return recording.Fill(target, pattern, patternSize)
}

func commandsUpdate(_ *Host, args, _ []vm.Value) error {
	recording := recordingOf(args[0])
	source, sourceOffset := bytesOf(args[1]), i64(args[2])
	buffer, offset, length, slot := args[3], i64(args[4]), i64(args[5]), args[6]
	target, err := operand(buffer, slot, offset, length)
	if err != nil {
		return err
	}
	data, err := slice(source, sourceOffset, target.Length)
	if err != nil {
		return err
	}
	return recording.Update(target, data)
}

func commandsCopy(_ *Host, args, _ []vm.Value) error {
	recording, length := recordingOf(args[0]), i64(args[7])
	sourceSlot, sourceBuffer, sourceOffset := args[1], args[3], i64(args[4])
	targetSlot, targetBuffer, targetOffset := args[2], args[5], i64(args[6])
	source, err := operand(sourceBuffer, sourceSlot, sourceOffset, length)
	if err != nil {
		return err
	}
	target, err := operand(targetBuffer, targetSlot, targetOffset, length)
	if err != nil {
		return err
	}
	return recording.Copy(target, source)
}

func commandsDispatch(_ *Host, args, _ []vm.Value) error {
	grid := gridOf(args[3:])
	return recordDispatch(args, command.Dispatch{Grid: grid})
}

func commandsDispatchIndirect(_ *Host, args, _ []vm.Value) error {
	slot, buffer, offset := args[3], args[4], i64(args[5])
	grid, err := operand(buffer, slot, offset, command.GridSize)
	if err != nil {
		return err
	}
	return recordDispatch(args, command.Dispatch{Indirect: &grid})
}

// recordDispatch completes d with the arguments that both kinds of dispatch have.
func recordDispatch(args []vm.Value, d command.Dispatch) error {
	const bindingWidth = 5
	recording, executable, export := recordingOf(args[0]), executableOf(args[1]), i64(args[2])
	constants, rest := group(args[7:], 1)
	bindings, _ := group(rest, bindingWidth)
	d.Executable = executable
	d.Export = export
	d.Constants = wordsOf(constants)
	d.Bindings = make([]command.Operand, 0, len(bindings)/bindingWidth)
	for binding := range slices.Chunk(bindings, bindingWidth) {
		slot, buffer, offset, length := binding[1], binding[2], i64(binding[3]), i64(binding[4])
		bound, err := operand(buffer, slot, offset, length)
		if err != nil {
			return err
		}
		d.Bindings = append(d.Bindings, bound)
	}
	return recording.Dispatch(d)
}
