package loader

import (
	"debug/elf"
	"io"
	"runtime"

	"github.com/ireerun/ireerun/core/hal"
)

var machines = map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64}

func checkELF(contents io.ReaderAt, size uint64) error {
	const rebuild = "build it with -shared -fPIC"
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
		if end := segment.Off + segment.Filesz; end > size {
			return errCutShort(size, end)
		}
	}
	return nil
}

// isProgram spots a position-independent program, which has a library's type.
func isProgram(file *elf.File) bool {
	flags, _ := file.DynValue(elf.DT_FLAGS_1) // The dynamic linker reports a damaged table.
	return len(flags) > 0 && elf.DynFlag1(flags[0])&elf.DF_1_PIE != 0
}
