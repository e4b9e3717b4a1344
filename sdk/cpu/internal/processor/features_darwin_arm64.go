package processor

import (
	"debug/elf"

	"golang.org/x/sys/unix"
)

func describe(d *Description) {
	has := func(feature string) bool {
		value, _ := unix.SysctlUint32("hw.optional.arm.FEAT_" + feature) // An older system lacks the name.
		return value != 0
	}
	if name, err := unix.Sysctl("machdep.cpu.brand_string"); err == nil {
		d.Name = name
	}
	d.Architecture = "arm_64"
	d.Machine = elf.EM_AARCH64
	d.Features = []Feature{
		{"fp-armv8", 0, true},
		{"lse", 1, has("LSE")},
		{"fullfp16", 10, has("FP16")},
		{"fp16fml", 11, has("FHM")},
		{"dotprod", 12, has("DotProd")},
		{"i8mm", 13, has("I8MM")},
		{"bf16", 14, has("BF16")},
	}
}
