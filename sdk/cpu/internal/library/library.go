package library

import (
	"errors"
	"slices"
	"strings"
	"unsafe"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/internal/platform"
	"github.com/ireerun/ireerun/sdk/cpu/internal/processor"
	"github.com/ireerun/ireerun/sdk/internal/native"
)

const embeddedPrefix, systemPrefix = "embedded-elf-", "system-"

// Formats lists what [Load] takes on this processor.
func Formats() []string {
	architecture := processor.Host().Architecture
	return []string{embeddedPrefix + architecture, systemPrefix + platform.LibraryFormat() + "-" + architecture}
}

// Library is an executable that is ready to run.
type Library struct {
	tables
	code        object
	environment native.Environment
}

// Load loads an executable and finds its imports in the plugins.
func Load(source hal.Source, plugins Plugins) (*Library, error) {
	if !slices.ContainsFunc(Formats(), func(format string) bool { return strings.HasPrefix(source.Format, format) }) {
		return nil, hal.Errorf(hal.Incompatible, "the executable has the format %q, and this processor runs %s",
			source.Format, strings.Join(Formats(), " and "))
	}
	open := openEmbedded
	if strings.HasPrefix(source.Format, systemPrefix) {
		open = openSystem
	}
	code, err := open(source.Data)
	if err != nil {
		return nil, err
	}
	library := &Library{code: code}
	if err := library.prepare(source.Constants, plugins); err != nil {
		return nil, errors.Join(err, code.Close())
	}
	return library, nil
}

func (l *Library) prepare(constants []uint32, plugins Plugins) error {
	l.environment.Processor = processor.Host().Data()
	l.environment.Constants = unsafe.SliceData(slices.Clone(constants))
	if err := l.findTables(); err != nil {
		return err
	}
	if len(constants) != l.constants {
		return hal.Errorf(hal.InvalidArgument, "executable %q has %d constants and was given %d",
			l.Info.Name, l.constants, len(constants))
	}
	functions, contexts, err := plugins.resolve(l.Info.Name, l.imports)
	l.environment.ImportThunk = l.code.Convention().ImportThunk()
	l.environment.Imports = unsafe.SliceData(functions)
	l.environment.ImportContexts = unsafe.SliceData(contexts)
	return err
}

// findTables asks for each version in turn, because a library answers only to its own.
func (l *Library) findTables() error {
	for _, layout := range layouts {
		address, err := query(l.code, "iree_hal_executable_library_query", layout.version, l.Environment())
		if err != nil {
			return err
		}
		if address != 0 {
			l.tables, err = readTables(l.code, address, layout)
			return err
		}
	}
	return hal.Errorf(hal.Incompatible, "the executable has neither library version 0.5 nor 0.6; compile it with IREE 3.1 to 3.14")
}

// Environment is the first argument of the library's kernels. It is valid while the library is reachable.
func (l *Library) Environment() uintptr { return uintptr(unsafe.Pointer(&l.environment)) }

// Close unloads the code.
func (l *Library) Close() error { return l.code.Close() }
