package loader

import (
	"debug/elf"
	"errors"
	"io/fs"
	"os"
	"runtime"

	"github.com/ireerun/ireerun/core/hal"
)

var machines = map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64}

// checkFile refuses what the dynamic linker would misreport or crash on: it calls a library for another processor
// missing, and maps one that is cut short.
func checkFile(path string) error {
	const rebuild = "build it with -shared -fPIC"
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return hal.Errorf(hal.NotFound, "there is no such file; correct the driver's path")
	}
	if err == nil && !info.Mode().IsRegular() {
		return hal.Errorf(hal.InvalidArgument, "it is not a file; name the library itself")
	}
	contents, err := os.Open(path)
	if err != nil {
		return hal.Errorf(hal.Unavailable, "cannot read it: %w", errors.Unwrap(err))
	}
	defer contents.Close()
	file, err := elf.NewFile(contents)
	if err != nil {
		return hal.Errorf(hal.InvalidArgument, "it is not a shared library, or is damaged (%v); copy it again, or %s", err, rebuild)
	}
	if file.Machine != machines[runtime.GOARCH] || file.Class != elf.ELFCLASS64 {
		return hal.Errorf(hal.Incompatible, "it is built for %v (%v), and this program for %s; rebuild it for this machine",
			file.Machine, file.Class, runtime.GOARCH)
	}
	if file.Type != elf.ET_DYN || isProgram(file) {
		return hal.Errorf(hal.InvalidArgument, "it is a program or an object file, not a shared library; %s", rebuild)
	}
	for _, segment := range file.Progs {
		if end := segment.Off + segment.Filesz; end > uint64(info.Size()) {
			return hal.Errorf(hal.InvalidArgument, "it is cut short, at %d bytes of at least %d; copy it again", info.Size(), end)
		}
	}
	return nil
}

// isProgram spots a position-independent program, which has a library's type.
func isProgram(file *elf.File) bool {
	flags, _ := file.DynValue(elf.DT_FLAGS_1) // The dynamic linker reports a damaged table.
	return len(flags) > 0 && elf.DynFlag1(flags[0])&elf.DF_1_PIE != 0
}
