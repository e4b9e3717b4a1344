package loader

import (
	"debug/pe"
	"io"
	"runtime"

	"github.com/ireerun/ireerun/core/hal"
)

var dllMachines = map[string]uint16{"amd64": pe.IMAGE_FILE_MACHINE_AMD64, "arm64": pe.IMAGE_FILE_MACHINE_ARM64}

func checkDLL(contents io.ReaderAt, size uint64) error {
	const rebuild = "build it with -shared, or with cl /LD"
	file, err := pe.NewFile(contents)
	if err != nil {
		return hal.Errorf(hal.InvalidArgument, "it is not a DLL, or is damaged (%v); copy it again, or %s", err, rebuild)
	}
	if file.Machine != dllMachines[runtime.GOARCH] {
		return hal.Errorf(hal.Incompatible, "it is built for another processor (%#x), and this program for %s; rebuild it with a 64-bit compiler",
			file.Machine, runtime.GOARCH)
	}
	if file.Characteristics&pe.IMAGE_FILE_DLL == 0 {
		return hal.Errorf(hal.InvalidArgument, "it is a program or an object file, not a DLL; %s", rebuild)
	}
	for _, section := range file.Sections {
		if end := uint64(section.Offset) + uint64(section.Size); end > size {
			return errCutShort(size, end)
		}
	}
	return nil
}
