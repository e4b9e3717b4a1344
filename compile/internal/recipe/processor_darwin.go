package recipe

import "syscall"

// processorModel is like "Apple M2".
func processorModel() string {
	name, _ := syscall.Sysctl("machdep.cpu.brand_string")
	return name
}
