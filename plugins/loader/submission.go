package loader

import (
	"slices"

	"github.com/ireerun/ireerun/core/hal"
)

// submission is a [hal.Submission] in the header's form. It lies in the heap, and its slices are reused.
type submission struct {
	header   cSubmission
	commands []cCommand
	pointers []uintptr
	bindings []cRange
	// source keeps alive the constants and the bytes whose addresses the library has. Pinning each would allocate.
	source *hal.Submission
}

func (s *submission) encode(work *hal.Submission, d *device) {
	s.source = work
	s.reserve(work.Commands)
	for i, command := range work.Commands {
		s.encodeCommand(&s.commands[i], command)
		s.pointers[i] = addressOf(&s.commands[i])
	}
	s.header = cSubmission{
		size:         sizeOf[cSubmission](),
		stream:       uint32(work.Slot),
		more:         flag(work.More),
		commandCount: uint32(len(work.Commands)),
		commands:     addressOfSlice(s.pointers),
		cancel:       addressOf(work.Cancel),
		kept:         d.keptAddress(work.Recording),
	}
}

// end is called once the library has let go of the submission.
func (s *submission) end() { s.source = nil }

// reserve makes all the room first, since a slice that grew later would leave addresses stale.
func (s *submission) reserve(commands []hal.Command) {
	bindings := 0
	for _, command := range commands {
		if dispatch, ok := command.(*hal.Dispatch); ok {
			bindings += len(dispatch.Bindings)
		}
	}
	count := len(commands)
	s.commands = slices.Grow(s.commands[:0], count)[:count]
	s.pointers = slices.Grow(s.pointers[:0], count)[:count]
	s.bindings = slices.Grow(s.bindings[:0], bindings)
}

func (s *submission) encodeCommand(out *cCommand, command hal.Command) {
	*out = cCommand{size: sizeOf[cCommand]()}
	switch command := command.(type) {
	case *hal.Barrier:
		out.kind = kindBarrier
	case *hal.Fill:
		out.kind = kindFill
		out.target = encodeRange(command.Target)
		out.pattern = command.Pattern
		out.patternSize = uint32(command.PatternSize)
	case *hal.Copy:
		out.kind = kindCopy
		out.source = encodeRange(command.Source)
		out.target = encodeRange(command.Target)
	case *hal.Dispatch:
		first := len(s.bindings)
		for _, binding := range command.Bindings {
			s.bindings = append(s.bindings, encodeRange(binding))
		}
		out.kind = kindDispatch
		out.executable = command.Executable.(*executable).handle
		out.exportIndex = uint32(command.Export)
		out.grid = command.Grid
		out.constantCount = uint32(len(command.Constants))
		out.constants = addressOfSlice(command.Constants)
		out.bindingCount = uint32(len(command.Bindings))
		out.bindings = addressOfSlice(s.bindings[first:])
	}
}

func encodeRange(r hal.Range) cRange {
	if r.Memory == nil {
		return cRange{host: addressOfSlice(r.Host), length: uint64(r.Length)}
	}
	return cRange{memory: r.Memory.(*memory).handle, offset: uint64(r.Offset), length: uint64(r.Length)}
}

// kept is what the library has made of a recording.
type kept struct {
	owner  *device
	handle uintptr
}

// keptAddress returns where the library may leave a handle for a recording, or 0.
func (d *device) keptAddress(recording *hal.Recording) uintptr {
	if recording == nil || d.table.forget == 0 {
		return 0
	}
	if recording.Kept == nil {
		recording.Kept = &kept{owner: d}
	}
	return addressOf(&recording.Kept.(*kept).handle)
}

func (k *kept) Close() error {
	if k.handle != 0 {
		k.owner.table.forget.Call(k.owner.table.handle, k.handle)
	}
	return nil
}
