package processor

import (
	"debug/elf"

	"golang.org/x/sys/unix"
)

func describe(d *Description) {
	const firstTag, secondTag = 16, 26 // AT_HWCAP and AT_HWCAP2
	var first, second uintptr
	vector, _ := unix.Auxv() // Without it, kernels use their baseline code.
	for _, entry := range vector {
		switch entry[0] {
		case firstTag:
			first = entry[1]
		case secondTag:
			second = entry[1]
		}
	}
	d.Architecture = "arm_64"
	d.Machine = elf.EM_AARCH64
	d.Features = []Feature{
		{"fp-armv8", 0, bit(first, 0)},
		{"lse", 1, bit(first, 8)},
		{"lse128", 2, bit(second, 47)},
		{"fullfp16", 10, bit(first, 10)},
		{"fp16fml", 11, bit(first, 23)},
		{"dotprod", 12, bit(first, 20)},
		{"i8mm", 13, bit(second, 13)},
		{"bf16", 14, bit(second, 14)},
		{"sve", 20, bit(first, 22)},
		{"sve2", 21, bit(second, 1)},
		{"sve2p1", 22, bit(second, 36)},
		{"sve2-bitperm", 23, bit(second, 4)},
		{"f32mm", 24, bit(second, 10)},
		{"f64mm", 25, bit(second, 11)},
		{"sme", 30, bit(second, 23)},
		{"sme2", 31, bit(second, 37)},
		{"sme2p1", 32, bit(second, 38)},
		{"sme-f16f16", 33, bit(second, 42)},
		{"sme-f64f64", 34, bit(second, 25)},
		{"sme-i16i64", 35, bit(second, 24)},
	}
}
