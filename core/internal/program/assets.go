package program

import (
	"context"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"

	"github.com/ireerun/ireerun/core/internal/device"
	"github.com/ireerun/ireerun/core/internal/locked"
	"github.com/ireerun/ireerun/core/internal/memory"
	"github.com/ireerun/ireerun/core/internal/natives"
	"github.com/ireerun/ireerun/core/internal/sched"
	"github.com/ireerun/ireerun/core/vm"
	"github.com/ireerun/ireerun/internal/status"
)

// Sources is what a program is loaded from.
type Sources struct {
	// Modules are linked in order. The last is the one that is called.
	Modules    []Source
	Parameters []Parameters
	Natives    []*vm.NativeModule

	TensorTrace, ExecutionTrace io.Writer
	WritableConstants           bool
}

// Source is a .vmfb file, or its bytes.
type Source struct {
	Path     string
	Data     []byte
	InMemory bool
	// copied is the copy of Data, once that has been made.
	copied *memory.File
}

// Parameters is a file of weights.
type Parameters struct {
	Scope, Path string
	Writable    bool
}

// assets is what every instance of a program shares, also across clones.
type assets struct {
	natives.Assets
	// domain has the program's calls. It merges with that of each device that they use.
	domain         *sched.Domain
	code           []*vm.Module
	natives        []*vm.NativeModule
	executionTrace io.Writer
	files          []*memory.File
	refs           atomic.Int32
}

// loadAssets returns when the context ends, even if a file blocks. It reads none of the caller's memory after that.
func loadAssets(ctx context.Context, set *device.Set, sources Sources) (*assets, error) {
	a := newAssets(set, sources)
	if err := a.copyModules(ctx, sources.Modules); err != nil {
		a.release()
		return nil, err
	}
	// Opening a pipe, or a file on a dead server, can block for ever.
	opened := make(chan error)
	go func() {
		err := a.open(ctx, sources)
		select {
		case opened <- err:
		case <-ctx.Done():
			a.release()
		}
	}()
	select {
	case err := <-opened:
		if err != nil {
			a.release()
			return nil, err
		}
		return a, nil
	case <-ctx.Done():
		return nil, fmt.Errorf("%w while reading the module's files", status.FromContext(ctx))
	}
}

func newAssets(set *device.Set, sources Sources) *assets {
	a := &assets{domain: set.Scheduler.NewDomain(), natives: sources.Natives}
	a.Assets = natives.Assets{
		Set:               set,
		Files:             map[*vm.Module]*memory.File{},
		Parameters:        natives.Parameters{},
		Trace:             os.Stderr,
		WritableConstants: sources.WritableConstants,
	}
	tracing := new(sync.Mutex)
	if sources.TensorTrace != nil {
		a.Trace = locked.Writer(tracing, sources.TensorTrace)
	}
	a.executionTrace = locked.Writer(tracing, sources.ExecutionTrace)
	a.refs.Store(1)
	return a
}

// copyModules makes a file of each module that is in memory.
func (a *assets) copyModules(ctx context.Context, modules []Source) error {
	for i, source := range modules {
		if !source.InMemory {
			continue
		}
		file, err := memory.FileOf(ctx, "the module", source.Data)
		if err != nil {
			return err
		}
		a.files = append(a.files, file)
		modules[i].copied = file
	}
	return nil
}

func (a *assets) open(ctx context.Context, sources Sources) error {
	for _, source := range sources.Modules {
		file, err := a.openModule(ctx, source)
		if err != nil {
			return fmt.Errorf("cannot read the module: %w", err)
		}
		code, err := a.Set.LoadCode(file, file.Length)
		if err != nil {
			return fmt.Errorf("cannot load %s: %w", file.Name, err)
		}
		a.code = append(a.code, code)
		a.Files[code] = file
	}
	weights := newWeightFiles(a)
	for _, source := range sources.Parameters {
		if err := weights.add(ctx, source); err != nil {
			return fmt.Errorf("cannot read parameters: %w", err)
		}
	}
	for i, source := range sources.Modules {
		if source.InMemory {
			continue
		}
		if err := weights.addBeside(ctx, a.code[i], source.Path); err != nil {
			return fmt.Errorf("cannot read parameters: %w", err)
		}
	}
	return nil
}

func (a *assets) openModule(ctx context.Context, source Source) (*memory.File, error) {
	if source.InMemory {
		return source.copied, nil
	}
	file, err := memory.OpenFile(ctx, source.Path, false)
	if err != nil {
		return nil, err
	}
	a.files = append(a.files, file)
	return file, nil
}

// check fails if a mapped file has changed.
func (a *assets) check() error {
	for _, file := range a.files {
		if err := file.Check(); err != nil {
			return err
		}
	}
	return nil
}

// retain adds a reference to a count, unless that has fallen to zero.
func retain(refs *atomic.Int32) bool {
	for {
		n := refs.Load()
		if n <= 0 || refs.CompareAndSwap(n, n+1) {
			return n > 0
		}
	}
}

func (a *assets) release() {
	if a.refs.Add(-1) == 0 {
		a.Copies.Release()
		for _, file := range a.files {
			file.Block.Release()
		}
	}
}
