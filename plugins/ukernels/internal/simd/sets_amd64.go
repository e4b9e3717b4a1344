package simd

import "golang.org/x/sys/cpu"

func hasAVX2() bool { return cpu.X86.HasAVX2 && cpu.X86.HasFMA }

func hasAVX512() bool {
	return cpu.X86.HasAVX512F && cpu.X86.HasAVX512BW && cpu.X86.HasAVX512DQ && cpu.X86.HasAVX512VL
}

func vectorSets() (sets []*Set) {
	if !hasAVX2() {
		return nil
	}
	sets = append(sets, avx2())
	if hasAVX512() {
		sets = append(sets, avx512())
	}
	return sets
}

func avx2() *Set {
	return &Set{
		Name:        "AVX2",
		Lanes:       8,
		MultiplyF32: multiplyF32AVX2,
		MultiplyI8:  multiplyI8AVX2,
		Rows32:      rows32AVX2,
		Rows8:       rows8AVX2,
		Columns32:   columns32AVX2,
		Columns16:   columns16AVX2,
		Columns8:    columns8AVX2,
		Elementwise: map[string]Elementwise{
			"add.2d.f32": addF32AVX2, "sub.2d.f32": subF32AVX2, "mul.2d.f32": mulF32AVX2,
			"div.2d.f32": divF32AVX2, "add.2d.i32": addI32AVX2, "sub.2d.i32": subI32AVX2,
			"mul.2d.i32": mulI32AVX2, "and.2d.i32": andI32AVX2, "or.2d.i32": orI32AVX2,
			"xor.2d.i32": xorI32AVX2, "shl.2d.i32": shlI32AVX2, "shrs.2d.i32": shrsI32AVX2,
			"shru.2d.i32": shruI32AVX2, "abs.2d.f32": absF32AVX2, "neg.2d.f32": negF32AVX2,
			"ceil.2d.f32": ceilF32AVX2, "floor.2d.f32": floorF32AVX2, "exp.2d.f32": expF32AVX2,
			"log.2d.f32": logF32AVX2, "rsqrt.2d.f32": rsqrtF32AVX2, "ctlz.2d.i32": ctlzI32AVX2,
		},
	}
}

func avx512() *Set {
	return &Set{
		Name:        "AVX-512",
		Lanes:       16,
		MultiplyF32: multiplyF32AVX512,
		MultiplyI8:  multiplyI8AVX512,
		Rows32:      rows32AVX512,
		Rows8:       rows8AVX512,
		Columns32:   columns32AVX512,
		Columns16:   columns16AVX512,
		Columns8:    columns8AVX512,
		Elementwise: map[string]Elementwise{
			"add.2d.f32": addF32AVX512, "sub.2d.f32": subF32AVX512, "mul.2d.f32": mulF32AVX512,
			"div.2d.f32": divF32AVX512, "add.2d.i32": addI32AVX512, "sub.2d.i32": subI32AVX512,
			"mul.2d.i32": mulI32AVX512, "and.2d.i32": andI32AVX512, "or.2d.i32": orI32AVX512,
			"xor.2d.i32": xorI32AVX512, "shl.2d.i32": shlI32AVX512, "shrs.2d.i32": shrsI32AVX512,
			"shru.2d.i32": shruI32AVX512, "abs.2d.f32": absF32AVX512, "neg.2d.f32": negF32AVX512,
			"ceil.2d.f32": ceilF32AVX512, "floor.2d.f32": floorF32AVX512, "exp.2d.f32": expF32AVX512,
			"log.2d.f32": logF32AVX512, "rsqrt.2d.f32": rsqrtF32AVX512, "ctlz.2d.i32": ctlzI32AVX512,
		},
	}
}
