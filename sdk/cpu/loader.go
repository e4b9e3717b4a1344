package cpu

import (
	"context"
	"sync"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/sdk/cpu/internal/library"
)

// Loader loads native executables, as written by IREE 3.1 to 3.14. It is safe for many goroutines.
type Loader struct {
	// plugins loads them when it is first called, and sets opened.
	plugins func() (library.Plugins, error)
	opened  library.Plugins
}

// NewLoader loads the executable plugins that the settings name. In a sandbox that is left to the first Load, since
// they have start-up code.
func NewLoader(settings hal.Settings) (*Loader, error) {
	if err := checkPlatform(); err != nil {
		return nil, err
	}
	paths := pluginPaths(settings.Options)
	l := new(Loader)
	l.plugins = sync.OnceValues(func() (_ library.Plugins, err error) {
		l.opened, err = library.OpenPlugins(paths)
		return l.opened, err
	})
	if settings.Sandboxed {
		return l, nil
	}
	if _, err := l.plugins(); err != nil {
		return nil, err
	}
	return l, nil
}

// Load prepares an executable in one of the formats that [Describe] lists, for [Thread.Dispatch].
// It runs the executable's own start-up code.
func (l *Loader) Load(source hal.Source) (hal.Executable, error) {
	if l == nil {
		return nil, hal.Errorf(hal.InvalidArgument, "the loader is nil; get one from NewLoader")
	}
	var plugins library.Plugins
	if l.plugins != nil { // A zero value has none.
		var err error
		plugins, err = l.plugins()
		if err != nil {
			return nil, err
		}
	}
	code, err := library.Load(source, plugins)
	if err != nil {
		return nil, err
	}
	return &executable{native: code, info: code.Info, costs: make([]cost, len(code.Entries))}, nil
}

// Close unloads the plugins. Close the executables first.
func (l *Loader) Close() error {
	if l == nil {
		return nil
	}
	return l.opened.Close()
}

// Format is a kind of executable whose workgroups Go code runs.
type Format struct {
	// Name is the format's, as in [hal.Source].
	Name string
	// Load has the contract of [hal.Device]'s LoadExecutable.
	Load func(ctx context.Context, source hal.Source) (Executable, error)
}

// Executable is code in an added [Format].
type Executable interface {
	hal.Executable
	// Run runs the workgroups that thread.Next yields, which are a consecutive part of the dispatch's grid.
	// It is called on many threads at once, and often several times on one for one dispatch. An error is put down to the
	// thread's current workgroup. The dispatch's Executable field is the device's handle, not this value.
	Run(thread *Thread, dispatch *hal.Dispatch) error
}

// executable is what a dispatch names: native code, or that of an added format.
type executable struct {
	native *library.Library
	added  Executable
	info   hal.ExecutableInfo
	// costs has one for each export.
	costs []cost
	// takers has the kernel, or nil, of each export. It is nil if no export is taken over.
	takers []*Kernel
}

func (e *executable) Info() hal.ExecutableInfo { return e.info }

func (e *executable) Close() error {
	if e.native != nil {
		return e.native.Close()
	}
	return e.added.Close()
}
