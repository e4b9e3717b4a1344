package command

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"unicode"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/core/internal/link"
	"github.com/ireerun/ireerun/core/internal/quota"
	"github.com/ireerun/ireerun/core/internal/sched"
	"github.com/ireerun/ireerun/internal/offer"
	"github.com/ireerun/ireerun/internal/platform"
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
	// quota gets the counted bytes back when the code is freed. It is nil outside a sandbox.
	quota   *quota.Quota
	counted int64
}

// executableSize is counted for each executable beside its code, so that there cannot be millions of them.
const executableSize = 16 << 10

// Load loads code into a plugin of the engine's device: its driver, or one of its providers.
// If ctx is that of a call with a quota, the code is charged to that.
func (e *Engine) Load(ctx context.Context, plugin *link.Link, source hal.Source) (*Executable, error) {
	code := &Executable{engine: e, link: plugin, id: link.NewID(), byName: map[string]int{}}
	code.native = strings.HasPrefix(source.Format, "embedded-elf-") || strings.HasPrefix(source.Format, "system-")
	if call := sched.CallOf(ctx); call != nil {
		code.quota = call.Quota
	}
	reply, err := code.send(ctx, source)
	if err != nil {
		code.quota.Refund(code.counted)
		return nil, err
	}
	code.refs.Store(1)
	if err := code.readInfo(reply); err != nil {
		code.Release()
		return nil, err
	}
	return code, nil
}

func (e *Executable) take(size int64) error {
	err := e.quota.Take(size)
	if err == nil {
		e.counted += size
	}
	return err
}

// send gives the plugin the code, and returns its description of it.
func (e *Executable) send(ctx context.Context, source hal.Source) (json.RawMessage, error) {
	plugin, pool, size := e.link, e.engine.Memory, int64(len(source.Data))
	if err := e.take(executableSize + size); err != nil {
		return nil, err
	}
	file, err := platform.CreateConstant(ctx, source.Data)
	if err != nil {
		return nil, cmp.Or(status.FromContext(ctx), pool.Exhausted(size, err))
	}
	defer file.Close()
	request := wire.LoadRequest{ID: e.id, Size: size, Format: source.Format, Constants: source.Constants}
	var reply json.RawMessage
	if err := plugin.Request(ctx, wire.MethodLoadExecutable, e.id, file, request, &reply); err != nil {
		return nil, pool.Explain(fmt.Errorf("device %s cannot load an executable: %w", plugin.Device(), err), size)
	}
	return reply, nil
}

// readInfo counts a reply before it decodes it, since each comma there could stand for an export.
func (e *Executable) readInfo(reply json.RawMessage) error {
	const exportSize = 256
	if err := e.take(int64(len(reply) + exportSize*bytes.Count(reply, []byte(",")))); err != nil {
		return err
	}
	if err := json.Unmarshal(reply, &e.Info); err != nil {
		return status.Errorf(status.Internal, "device %s has described an executable in a way that cannot be read: %s",
			e.link.Device(), wire.Clip(err.Error()))
	}
	e.Info.Name = wire.Clip(e.Info.Name)
	// Of two exports with one name, the first wins.
	for i := range slices.Backward(e.Info.Exports) {
		export := &e.Info.Exports[i]
		export.Name = cmp.Or(wire.Clip(export.Name), fmt.Sprintf("#%d", i))
		e.byName[export.Name] = i
	}
	return nil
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
	wanted := identifier(name)
	for i, export := range e.Info.Exports {
		if identifier(export.Name) == wanted {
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
		e.quota.Refund(e.counted)
	}
}
