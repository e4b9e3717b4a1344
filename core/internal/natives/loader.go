package natives

import (
	"bytes"
	"slices"

	"github.com/ireerun/ireerun/core/internal/command"
	"github.com/ireerun/ireerun/core/internal/memory"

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

func loaderQuerySupport(h *Host, args, results []vm.Value) error {
	format := textOf(args[0])
	s, err := h.Env.hostSession(h.Context)
	if err == nil {
		supported, _ := s.Info.Query("hal.executable.format", format)
		results[0].Bits = uint64(supported)
	}
	return err
}

func loaderLoad(h *Host, args, results []vm.Value) error {
	s, err := h.Env.hostSession(h.Context)
	if err != nil {
		return err
	}
	return loadExecutable(h, s, args, results)
}

// window is the part of a vm.buffer that a dispatch binds, and its twin that the plugin can reach.
type window struct {
	from, to int64
	shared   memory.Range
}

// loaderDispatch runs one dispatch to its end. Its bindings are the host's own memory, so they go in and out as copies.
func loaderDispatch(h *Host, args, _ []vm.Value) error {
	const bindingWidth = 3
	executable, export, grid := executableOf(args[0]), i64(args[1]), gridOf(args[2:])
	constants, rest := group(args[5:], 1)
	bindings, _ := group(rest, bindingWidth)
	d := command.Dispatch{Executable: executable, Export: export, Grid: grid, Constants: wordsOf(constants)}

	windows := map[*vm.Buffer]*window{}
	var windowOf []*window // By binding.
	for binding := range slices.Chunk(bindings, bindingWidth) {
		buffer, offset, length := bytesOf(binding[0]), i64(binding[1]), i64(binding[2])
		part, err := extent(buffer, offset, length)
		if err != nil {
			return err
		}
		w := windows[buffer]
		if w == nil {
			w = &window{from: part.Offset}
			windows[buffer] = w
		}
		w.from = min(w.from, part.Offset) &^ (kernelAlignment - 1)
		w.to = max(w.to, part.End())
		d.Bindings = append(d.Bindings, command.Operand{Range: part})
		windowOf = append(windowOf, w)
	}

	engine := executable.Engine()
	for buffer, w := range windows {
		shared, err := h.shareAligned(engine.Memory, buffer, w.from, w.to-w.from)
		if err != nil {
			return err
		}
		defer shared.Block.Release()
		w.shared = shared
	}
	for i, w := range windowOf {
		d.Bindings[i].Block = w.shared.Block
		d.Bindings[i].Offset += w.shared.Offset - w.from
	}
	err := h.runNow(func(step sched.Step) error {
		return engine.Once(step, func(r *command.Recording) error { return r.Dispatch(d) })
	})
	if err != nil {
		return err
	}
	return copyBack(windows)
}

// shareAligned is share for memory that a kernel will use.
func (h *Host) shareAligned(pool *memory.Pool, buffer *vm.Buffer, offset, length int64) (memory.Range, error) {
	if whole, ok := h.Env.inFile(buffer); ok && whole.Offset%kernelAlignment != 0 {
		data, err := buffer.Bytes()
		if err != nil {
			return memory.Range{}, err
		}
		buffer = vm.NewBuffer(data, false)
	}
	return h.share(pool, buffer, offset, length)
}

// copyBack returns what the kernel changed. Two buffers may be the same memory, so all are compared before any is
// written: the stale copy of an input must not replace a result.
func copyBack(windows map[*vm.Buffer]*window) error {
	type change struct{ original, result []byte }
	var changed []change
	for buffer, w := range windows {
		if !buffer.Writable() {
			continue
		}
		original, err := slice(buffer, w.from, w.to-w.from)
		if err != nil {
			return err
		}
		if !bytes.Equal(original, w.shared.Host()) {
			changed = append(changed, change{original, w.shared.Host()})
		}
	}
	for _, c := range changed {
		copy(c.original, c.result)
	}
	for _, w := range windows {
		if err := w.shared.Err(); err != nil {
			return err
		}
	}
	return nil
}
