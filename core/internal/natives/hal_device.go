package natives

import (
	"encoding/binary"
	"slices"

	"github.com/ireerun/ireerun/core/internal/link"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/core/internal/device"
	"github.com/ireerun/ireerun/core/vm"
	"github.com/ireerun/ireerun/internal/status"
)

// In every table here, a second signature of a name is that of an older compiler.
func deviceNatives() []native {
	collectives := unsupported("collectives (hal.channel)")
	return []native{
		{"devices.count", "", "i", devicesCount},
		{"devices.get", "i", "r", devicesGet},
		{"device.allocator", "device", "r", deviceAllocator},
		{"device.query.i64", "device bytes bytes", "iI", deviceQuery},
		{"executable.create", "device I bytes bytes bytes?", "r", executableCreate},
		{"executable.create", "device bytes bytes bytes?", "r", executableCreate},
		{"executable.lookup.function", "executable bytes", "I", executableLookup},
		{"channel.create", "any? I I any? any? i i", "r", collectives},
		{"channel.create", "any? I i any? any? i i", "r", collectives},
		{"channel.split", "any? i i I", "r", collectives},
		{"channel.split", "any? i i i", "r", collectives},
		{"channel.rank_and_count", "any?", "ii", collectives},
		{"command_buffer.collective", "any? any? i i i i any? any? I I I I I", "v", collectives},
	}
}

func devicesCount(h *Host, _, results []vm.Value) error {
	results[0].Bits = uint64(len(h.Env.devices))
	return nil
}

func devicesGet(h *Host, args, results []vm.Value) error {
	if index := args[0].Bits; index < uint64(len(h.Env.devices)) {
		results[0].Ref = &h.Env.devices[index].ref
	}
	return nil
}

func deviceAllocator(h *Host, args, results []vm.Value) error {
	results[0].Ref = &h.Env.devices[deviceOf(args[0]).Index].allocator
	return nil
}

func deviceQuery(h *Host, args, results []vm.Value) error {
	asked, category, key := deviceOf(args[0]), args[1], args[2]
	info, err := asked.Info(h.Context)
	if err != nil {
		return err
	}
	answerQuery(info, category, key, results)
	return nil
}

func answerQuery(info *link.Info, category, key vm.Value, results []vm.Value) {
	value, found := info.Query(textOf(category), textOf(key))
	results[0] = flag(found)
	results[1].Bits = uint64(value)
}

func executableCreate(h *Host, args, results []vm.Value) error {
	s, err := h.session(args[0])
	if err != nil {
		return err
	}
	return loadExecutable(h, s, args[len(args)-3:], results)
}

func loadExecutable(h *Host, s *device.Session, args, results []vm.Value) error {
	format, code, constantBytes := args[0], args[1], args[2]
	constants, err := dataOf(constantBytes)
	if err != nil {
		return err
	}
	if len(constants)%4 != 0 {
		return status.Errorf(status.InvalidArgument, "an executable's constants take %d bytes, which is no whole number of words", len(constants))
	}
	const copiesWhileSent = 16 // The words go to the plugin as JSON.
	if err := h.borrow(copiesWhileSent * int64(len(constants))); err != nil {
		return err
	}
	source := hal.Source{Format: textOf(format)}
	for constant := range slices.Chunk(constants, 4) {
		source.Constants = append(source.Constants, binary.LittleEndian.Uint32(constant))
	}
	source.Data, err = dataOf(code)
	if err != nil {
		return err
	}
	if source.Format == hal.VMVXFormat { // The host decodes it, to learn its imports.
		const growth = 64
		if err := h.borrow(min(growth*int64(len(source.Data)), sandboxQuota)); err != nil {
			return err
		}
	}
	executable, err := s.LoadExecutable(h.Context, source)
	if err != nil {
		return err
	}
	h.Env.Takers.note(executable)
	results[0].Ref = executable
	return nil
}

func executableLookup(_ *Host, args, results []vm.Value) error {
	executable, name := executableOf(args[0]), textOf(args[1])
	index, err := executable.Lookup(name)
	results[0].Bits = uint64(index)
	return err
}
