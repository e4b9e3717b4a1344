package natives

import (
	"encoding/binary"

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

func devicesCount(c *Call, _, results []vm.Value) error {
	results[0].Bits = uint64(len(c.Env.devices))
	return nil
}

func devicesGet(c *Call, args, results []vm.Value) error {
	if i := args[0].Bits; i < uint64(len(c.Env.devices)) {
		results[0].Ref = &c.Env.devices[i].ref
	}
	return nil
}

func deviceAllocator(c *Call, args, results []vm.Value) error {
	results[0].Ref = &c.Env.devices[args[0].Ref.(*Device).Index].allocator
	return nil
}

func deviceQuery(c *Call, args, results []vm.Value) error {
	info, err := args[0].Ref.(*Device).Info(c.Context)
	if err == nil {
		answer(info, args[1], args[2], results)
	}
	return err
}

func answer(info *device.Info, category, key vm.Value, results []vm.Value) {
	value, found := info.Query(textOf(category), textOf(key))
	results[0], results[1].Bits = flag(found), uint64(value)
}

func executableCreate(c *Call, args, results []vm.Value) error {
	s, err := c.session(args[0])
	if err != nil {
		return err
	}
	return loadExecutable(c, s, args[len(args)-3:], results)
}

// loadExecutable takes a format, the code and its constants.
func loadExecutable(c *Call, s *device.Session, args, results []vm.Value) error {
	source := hal.Source{Format: textOf(args[0])}
	constants, err := dataOf(args[2])
	if err != nil {
		return err
	}
	if len(constants)%4 != 0 {
		return status.Errorf(status.InvalidArgument, "an executable's constants take %d bytes, which is no whole number of words", len(constants))
	}
	for ; len(constants) > 0; constants = constants[4:] {
		source.Constants = append(source.Constants, binary.LittleEndian.Uint32(constants))
	}
	if source.Data, err = dataOf(args[1]); err != nil {
		return err
	}
	executable, err := s.LoadExecutable(c.Context, source)
	if err == nil {
		results[0].Ref = executable
	}
	return err
}

func executableLookup(_ *Call, args, results []vm.Value) error {
	index, err := args[0].Ref.(*device.Executable).Lookup(textOf(args[1]))
	results[0].Bits = uint64(index)
	return err
}
