package library

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"structs"
	"unsafe"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/sdk/cpu/internal/elfimage"
	"github.com/ireerun/ireerun/sdk/internal/native"
)

// EmbeddedMark before a plugin's path, like the extension .sos, asks for the embedded loader.
const EmbeddedMark = "embedded:"

const (
	pluginVersion = 1
	// Offsets in a plugin's table and in its header.
	loadAt, unloadAt, resolveAt = 8, 16, 24
	pluginSanitizerAt           = 28
	statusCodeMask              = 0x1f
	mostListed                  = 8
)

// Plugins is libraries in the format of stock IREE's --executable_plugin. Later ones take precedence.
type Plugins []*plugin

type plugin struct {
	path            string
	code            object
	allocator       *native.Allocator
	self            uintptr
	unload, resolve uintptr
}

// OpenPlugins loads the plugin at each path.
func OpenPlugins(paths []string) (Plugins, error) {
	var plugins Plugins
	for _, path := range paths {
		p, err := openPlugin(path)
		if err != nil {
			return nil, errors.Join(fmt.Errorf("executable plugin %s: %w", path, err), plugins.Close())
		}
		plugins = append(plugins, p)
	}
	return plugins, nil
}

// Close unloads the plugins.
func (ps Plugins) Close() error {
	var errs []error
	for _, p := range slices.Backward(ps) {
		native.Call(p.unload, p.self)
		errs = append(errs, p.code.Close())
	}
	return errors.Join(errs...)
}

func openPlugin(path string) (*plugin, error) {
	code, err := openPluginCode(path)
	if err != nil {
		return nil, err
	}
	p := &plugin{path: path, code: code}
	if err := p.start(); err != nil {
		return nil, errors.Join(err, code.Close())
	}
	return p, nil
}

func openPluginCode(path string) (object, error) {
	path, embedded := strings.CutPrefix(path, EmbeddedMark)
	embedded = embedded || filepath.Ext(path) == ".sos"
	info, err := os.Stat(path)
	switch {
	case err != nil && (embedded || filepath.Base(path) != path):
		return nil, hal.Errorf(hal.NotFound, "%w", err)
	case err != nil:
		// A bare name may be on the system's library path.
	case !info.Mode().IsRegular() || info.Size() > elfimage.MaxSize:
		return nil, hal.Errorf(hal.InvalidArgument, "it is not a regular file of at most %d bytes", elfimage.MaxSize)
	case embedded:
		data, err := os.ReadFile(path)
		if err != nil {
			return nil, hal.Errorf(hal.FailedPrecondition, "%w", err)
		}
		return openEmbedded(data)
	case filepath.Base(path) == path:
		path = "./" + path
	}
	shared, err := native.OpenFile(path)
	if err != nil {
		return nil, hal.Errorf(hal.FailedPrecondition, "%w", err)
	}
	return systemObject{shared}, nil
}

func (p *plugin) start() error {
	table, err := query(p.code, "iree_hal_executable_plugin_query", pluginVersion, 0)
	if err != nil {
		return err
	}
	if table == 0 {
		return hal.Errorf(hal.Incompatible, "it does not offer version %d of the plugin interface", pluginVersion)
	}
	r := &reader{memory: p.code}
	load := r.function(table + loadAt)
	p.unload = r.function(table + unloadAt)
	p.resolve = r.function(table + resolveAt)
	if header := r.pointer(table); header != 0 {
		err = checkSanitizer(r.name(header+nameAt), r.number(header+pluginSanitizerAt, 4))
	}
	if err := errors.Join(r.err, err); err != nil {
		return err
	}
	p.allocator, err = p.code.Convention().NewAllocator()
	if err != nil {
		return err
	}
	if status := native.Call(load, uintptr(unsafe.Pointer(p.allocator)), 0, 0, uintptr(unsafe.Pointer(&p.self))); status != 0 {
		return hal.Errorf(hal.FailedPrecondition, "its load function returned %w", hal.Code(status&statusCodeMask))
	}
	return nil
}

// resolution is the argument of a plugin's resolve function, which fills in the functions that are still null.
type resolution struct {
	_                   structs.HostLayout
	count               int
	names               **byte
	functions, contexts *uintptr
}

// resolve finds the function and context of each import. A name that starts with ? may stay null.
func (ps Plugins) resolve(executable string, imports []string) (functions, contexts []uintptr, err error) {
	if len(imports) == 0 {
		return nil, nil, nil
	}
	functions = make([]uintptr, len(imports))
	contexts = make([]uintptr, len(imports))
	names := make([]*byte, len(imports))
	for i, name := range imports {
		names[i] = unsafe.StringData(name + "\x00")
	}
	request := &resolution{count: len(imports), names: &names[0], functions: &functions[0], contexts: &contexts[0]}
	for _, p := range slices.Backward(ps) {
		var outcome uint32
		before := slices.Clone(functions)
		status := native.Call(p.resolve, p.self, uintptr(unsafe.Pointer(request)), uintptr(unsafe.Pointer(&outcome)))
		if code := hal.Code(status & statusCodeMask); status != 0 && code != hal.NotFound {
			return nil, nil, hal.Errorf(hal.FailedPrecondition,
				"executable plugin %s returned %w for the imports of executable %q", p.path, code, executable)
		}
		for i, function := range functions {
			if function != before[i] {
				functions[i] = p.code.Convention().Function(function)
			}
		}
	}
	runtime.KeepAlive(request)
	var missing []string
	for i, name := range imports {
		if functions[i] == 0 && !strings.HasPrefix(name, "?") {
			missing = append(missing, name)
		}
	}
	if len(missing) > 0 {
		return nil, nil, ps.missingError(executable, missing)
	}
	return functions, contexts, nil
}

func (ps Plugins) missingError(executable string, missing []string) error {
	listed := strings.Join(missing[:min(len(missing), mostListed)], ", ")
	if len(missing) > mostListed {
		listed += fmt.Sprintf(" and %d more", len(missing)-mostListed)
	}
	tried := "none is loaded"
	if len(ps) > 0 {
		var paths []string
		for _, p := range ps {
			paths = append(paths, p.path)
		}
		tried = "tried " + strings.Join(paths, ", ")
	}
	return hal.Errorf(hal.NotFound, "executable %q imports %s, which no executable plugin provides (%s); "+
		"supply a library that does with --executable_plugin=PATH or the device option executable_plugins", executable, listed, tried)
}
