package device

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"unicode"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/core/vm"
	"github.com/ireerun/ireerun/internal/plugin/shm"
	"github.com/ireerun/ireerun/internal/plugin/wire"
	"github.com/ireerun/ireerun/internal/spell"
	"github.com/ireerun/ireerun/internal/status"
)

// Executable is code that a driver or a provider has loaded. It is a [vm.Ref].
type Executable struct {
	Info hal.ExecutableInfo

	link   *link
	id     uint64
	refs   atomic.Int32
	byName map[string]int
}

// LoadExecutable loads code into the driver, or into the first provider that can link it if it is VMVX.
func (s *Session) LoadExecutable(ctx context.Context, source hal.Source) (*Executable, error) {
	l, err := s.linkFor(ctx, source)
	if err != nil {
		return nil, err
	}
	file, err := shm.CreateConstant(source.Data)
	if err != nil {
		return nil, s.heaps.ordinary.exhausted(int64(len(source.Data)), err)
	}
	defer file.Close()
	e := &Executable{link: l, id: s.set.newID(), byName: map[string]int{}}
	request := wire.LoadRequest{ID: e.id, Size: int64(len(source.Data)), Format: source.Format, Constants: source.Constants}
	if err = l.process.SendFile(e.id, file); err == nil {
		err = l.request(ctx, wire.MethodLoadExecutable, e.id, request, &e.Info)
	}
	if err != nil {
		return nil, s.outOfMemory(fmt.Errorf("device %s cannot load an executable: %w", s.Device.Name, err), request.Size)
	}
	e.Info.Name = wire.Clip(e.Info.Name)
	for i := range slices.Backward(e.Info.Exports) {
		export := &e.Info.Exports[i]
		export.Name = cmp.Or(wire.Clip(export.Name), fmt.Sprintf("#%d", i))
		e.byName[export.Name] = i
	}
	e.refs.Store(1)
	return e, nil
}

func (s *Session) linkFor(ctx context.Context, source hal.Source) (*link, error) {
	switch {
	case slices.ContainsFunc(s.Info.Formats, func(format string) bool { return strings.HasPrefix(source.Format, format) }):
		return s.driver, nil
	case source.Format != hal.VMVXFormat || s.Info.Private:
		return nil, status.Errorf(status.Incompatible, "device %s runs executables of format %s, not %.60q; recompile the module for it",
			s.Device.Name, strings.Join(s.Info.Formats, " or "), source.Format)
	}
	code, err := vm.Load(bytes.NewReader(source.Data), int64(len(source.Data)))
	if err != nil {
		return nil, fmt.Errorf("a VMVX executable is damaged: %w", err)
	}
	provider, err := s.Provider(ctx, "VMVX executable "+code.Name(), code.Imports())
	if err != nil {
		return nil, err
	}
	return provider.link, nil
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

// Session returns where the code is loaded.
func (e *Executable) Session() *Session { return e.link.session }

// RefType implements [vm.Ref].
func (e *Executable) RefType() string { return "hal.executable" }

// Retain implements [vm.Ref].
func (e *Executable) Retain() { e.refs.Add(1) }

// Release implements [vm.Ref].
func (e *Executable) Release() {
	if e.refs.Add(-1) == 0 {
		e.link.post(&wire.Release{ID: e.id})
	}
}
