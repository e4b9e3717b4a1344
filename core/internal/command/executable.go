package command

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"unicode"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/core/internal/link"
	"github.com/ireerun/ireerun/internal/offer"
	"github.com/ireerun/ireerun/internal/plugin/shm"
	"github.com/ireerun/ireerun/internal/plugin/wire"
	"github.com/ireerun/ireerun/internal/spell"
	"github.com/ireerun/ireerun/internal/status"
)

// Executable is code that a driver or a provider has loaded. It is a vm.Ref.
type Executable struct {
	Info hal.ExecutableInfo

	engine *Engine
	link   *link.Link
	id     uint64
	// native is set for machine code that runs on the plugin's own threads.
	native bool
	refs   atomic.Int32
	byName map[string]int
}

// Load loads code into a plugin of the engine's device: its driver, or one of its providers.
func (e *Engine) Load(ctx context.Context, plugin *link.Link, source hal.Source) (*Executable, error) {
	size := int64(len(source.Data))
	file, err := shm.CreateConstant(ctx, source.Data)
	if err != nil {
		return nil, cmp.Or(status.FromContext(ctx), e.Memory.Exhausted(size, err))
	}
	defer file.Close()
	code := &Executable{engine: e, link: plugin, id: link.NewID(), byName: map[string]int{}}
	code.native = strings.HasPrefix(source.Format, "embedded-elf-") || strings.HasPrefix(source.Format, "system-")
	request := wire.LoadRequest{ID: code.id, Size: size, Format: source.Format, Constants: source.Constants}
	err = plugin.Process.SendFile(code.id, file)
	if err == nil {
		err = plugin.Request(ctx, wire.MethodLoadExecutable, code.id, request, &code.Info)
	}
	if err != nil {
		return nil, e.Memory.Explain(fmt.Errorf("device %s cannot load an executable: %w", plugin.Device(), err), size)
	}
	code.Info.Name = wire.Clip(code.Info.Name)
	// Of two exports with one name, the first wins.
	for i := range slices.Backward(code.Info.Exports) {
		export := &code.Info.Exports[i]
		export.Name = cmp.Or(wire.Clip(export.Name), fmt.Sprintf("#%d", i))
		code.byName[export.Name] = i
	}
	code.refs.Store(1)
	return code, nil
}

// OpenOffers returns the names under which native code offers exports that nothing has taken over, sorted and each once.
func (e *Executable) OpenOffers() []string {
	var names []string
	for _, export := range e.Info.Exports {
		if name, ok := offer.Parse(export.Name); ok && e.native && !export.TakenOver {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Taker returns the name of the plugin whose kernel runs in place of an export, or "" if its own code runs.
func (e *Executable) Taker(export int) string {
	if e.Info.Exports[export].TakenOver {
		return e.link.Process.Key.Name
	}
	return ""
}

// Lookup returns the index of an export.
func (e *Executable) Lookup(name string) (int, error) {
	if i, ok := e.byName[name]; ok {
		return i, nil
	}
	var names []string
	for i, export := range e.Info.Exports {
		if identifier(export.Name) == identifier(name) {
			return i, nil
		}
		names = append(names, export.Name)
	}
	return 0, status.Errorf(status.NotFound, "executable %s has no function %.200q; %s", e.Info.Name, name, spell.Hint(name, names))
}

func identifier(name string) string {
	return strings.Map(func(r rune) rune {
		if r <= unicode.MaxASCII && (unicode.IsLetter(r) || unicode.IsDigit(r)) {
			return r
		}
		return '_'
	}, name)
}

// Engine returns where the code is loaded.
func (e *Executable) Engine() *Engine { return e.engine }

// RefType implements vm.Ref.
func (e *Executable) RefType() string { return "hal.executable" }

// Retain implements vm.Ref.
func (e *Executable) Retain() { e.refs.Add(1) }

// Release implements vm.Ref.
func (e *Executable) Release() {
	if e.refs.Add(-1) == 0 {
		e.link.Release(e.id)
	}
}
