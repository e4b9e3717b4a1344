package device

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/core/internal/command"
	"github.com/ireerun/ireerun/core/vm"
	"github.com/ireerun/ireerun/internal/bytecode"
	"github.com/ireerun/ireerun/internal/status"
)

// LoadExecutable loads code into the driver, or into the first provider that can link it if it is VMVX.
// Native code that offers exports moves on to a provider that knows them.
func (s *Session) LoadExecutable(ctx context.Context, source hal.Source) (*command.Executable, error) {
	if slices.ContainsFunc(s.Info.Formats, func(format string) bool { return strings.HasPrefix(source.Format, format) }) {
		code, err := s.Load(ctx, s.driver, source)
		if err != nil {
			return nil, err
		}
		return s.takeOver(ctx, code, source)
	}
	if source.Format != hal.VMVXFormat || s.Info.Private {
		return nil, status.Errorf(status.Incompatible, "device %s runs executables of format %s, not %.60q; recompile the module for it",
			s.Device.Name, strings.Join(s.Info.Formats, " or "), source.Format)
	}
	code, err := s.Device.set.LoadCode(bytes.NewReader(source.Data), int64(len(source.Data)))
	if err != nil {
		return nil, fmt.Errorf("a VMVX executable is damaged: %w", err)
	}
	provider, err := s.Provider(ctx, "VMVX executable "+code.Name(), code.Imports())
	if err != nil {
		return nil, err
	}
	return s.Load(ctx, provider.link, source)
}

// LoadCode is vm.Load, with lower limits in a sandboxed runtime.
func (s *Set) LoadCode(file io.ReaderAt, size int64) (*vm.Module, error) {
	if s.Sandboxed {
		file = bytecode.Untrusted{ReaderAt: file}
	}
	return vm.Load(file, size)
}
