package natives

import (
	"bytes"

	"github.com/ireerun/ireerun/core/internal/device"
	"github.com/ireerun/ireerun/core/internal/sched"
	"github.com/ireerun/ireerun/core/vm"
)

func loaderNatives() []native {
	return []native{
		{"executable.query_support", "bytes", "i", loaderQuerySupport},
		{"executable.load", "bytes bytes bytes?", "r", loaderLoad},
		{"executable.lookup.function", "executable bytes", "I", executableLookup},
		{"executable.dispatch", "executable I i i i [ i ] [ bytes I I ]", "v", loaderDispatch},
		{"executable.dispatch", "executable i i i i [ i ] [ bytes I I ]", "v", loaderDispatch},
	}
}

func loaderQuerySupport(c *Call, args, results []vm.Value) error {
	s, err := c.Env.hostSession(c.Context)
	if err == nil {
		supported, _ := s.Info.Query("hal.executable.format", textOf(args[0]))
		results[0].Bits = uint64(supported)
	}
	return err
}

func loaderLoad(c *Call, args, results []vm.Value) error {
	s, err := c.Env.hostSession(c.Context)
	if err != nil {
		return err
	}
	return loadExecutable(c, s, args, results)
}

// window is the part of a vm.buffer that a dispatch binds, and its twin that the plugin can reach.
type window struct {
	from, to int64
	shared   device.Range
}

// loaderDispatch runs one dispatch to its end. Its bindings are the host's own memory, so they go in and out as copies.
func loaderDispatch(c *Call, args, _ []vm.Value) error {
	constants, rest := group(args[5:], 1)
	bindings, _ := group(rest, 3)
	d := device.Dispatch{Executable: args[0].Ref.(*device.Executable), Export: i64(args[1]), Grid: gridOf(args[2:]), Constants: wordsOf(constants)}
	s := d.Executable.Session()
	windows := map[*vm.Buffer]*window{}
	for b := bindings; len(b) > 0; b = b[3:] {
		part, err := device.Range{Length: bytesOf(b[0]).Len()}.Slice(i64(b[1]), i64(b[2]))
		if err != nil {
			return err
		}
		d.Bindings = append(d.Bindings, device.Operand{Range: part})
		w := windows[bytesOf(b[0])]
		if w == nil {
			w = &window{from: part.Offset}
			windows[bytesOf(b[0])] = w
		}
		w.from, w.to = min(w.from, part.Offset)&^(kernelAlignment-1), max(w.to, part.Offset+part.Length)
	}
	for buffer, w := range windows {
		var err error
		if w.shared, err = c.shareAligned(s, buffer, w.from, w.to-w.from); err != nil {
			return err
		}
		defer w.shared.Block.Release()
	}
	for i := range d.Bindings {
		w, binding := windows[bytesOf(bindings[3*i])], &d.Bindings[i]
		binding.Block, binding.Offset = w.shared.Block, w.shared.Offset+binding.Offset-w.from
	}
	err := c.finish(func(done sched.Points) error {
		return s.Once(&c.Call, nil, done, c.origin(), func(r *device.Recording) error { return r.Dispatch(d) })
	})
	if err != nil {
		return err
	}
	return copyBack(windows)
}

// shareAligned is share for memory that a kernel will use.
func (c *Call) shareAligned(s *device.Session, buffer *vm.Buffer, offset, length int64) (device.Range, error) {
	if whole, ok := c.inFile(buffer); ok && whole.Offset%kernelAlignment != 0 {
		data, err := buffer.Bytes()
		if err != nil {
			return device.Range{}, err
		}
		buffer = vm.NewBuffer(data, false)
	}
	return c.share(s, buffer, offset, length)
}

// copyBack returns what the kernel changed. Two buffers may be the same memory, so all are compared before any is
// written: the stale copy of an input must not replace a result.
func copyBack(windows map[*vm.Buffer]*window) error {
	var changed [][2][]byte
	for buffer, w := range windows {
		if !buffer.Writable() {
			continue
		}
		original, err := slice(buffer, w.from, w.to-w.from)
		if err != nil {
			return err
		}
		if !bytes.Equal(original, w.shared.Host()) {
			changed = append(changed, [2][]byte{original, w.shared.Host()})
		}
	}
	for _, pair := range changed {
		copy(pair[0], pair[1])
	}
	for _, w := range windows {
		if err := w.shared.Err(); err != nil {
			return err
		}
	}
	return nil
}
