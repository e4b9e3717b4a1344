package simd

import "golang.org/x/sys/cpu"

func tensorSets() (sets []*Tensor) {
	if !hasAVX2() {
		return nil
	}
	sets = append(sets, tensorAVX2())
	if !hasAVX512() {
		return sets
	}
	set := tensorAVX512()
	if cpu.X86.HasAVX512VNNI {
		set.Bytes = Multiplier{Columns: StripColumns, Loop: vnniProductAVX512}
		set.SmallBytes = set.Bytes
	}
	return append(sets, set)
}

func tensorAVX2() *Tensor {
	return &Tensor{
		Name:         "AVX2",
		Floats:       Multiplier{Columns: 16, Loop: floatProductAVX2, Row: floatRowAVX2},
		Bytes:        Multiplier{Columns: 16, Loop: byteProductAVX2},
		SmallBytes:   Multiplier{Columns: 16, Loop: smallByteProductAVX2},
		LeakyRelu:    leakyReluAVX2,
		Gelu:         geluAVX2,
		TanhGelu:     tanhGeluAVX2,
		Swish:        swishAVX2,
		HardSwish:    hardSwishAVX2,
		ScaleColumns: scaleColumnsAVX2,
		Exponentiate: exponentiateAVX2,
		Normalize:    normalizeAVX2,
		Depthwise:    depthwiseAVX2,
		MaxPool:      maxPoolAVX2,
		Blend:        blendAVX2,
		Measure:      measureAVX2,
		Quantize:     quantizeAVX2,
		ToWinograd:   map[int]func(Transform){2: toWinograd2AVX2, 4: toWinograd4AVX2},
		FromWinograd: map[int]func(Transform){2: fromWinograd2AVX2, 4: fromWinograd4AVX2},
		Transpose:    columns32AVX2,
		SetControl:   setControl,
	}
}

func tensorAVX512() *Tensor {
	return &Tensor{
		Name:         "AVX-512",
		Floats:       Multiplier{Columns: StripColumns, Loop: floatProductAVX512},
		Bytes:        Multiplier{Columns: 16, Loop: byteProductAVX2},
		SmallBytes:   Multiplier{Columns: 16, Loop: smallByteProductAVX2},
		LeakyRelu:    leakyReluAVX512,
		Gelu:         geluAVX512,
		TanhGelu:     tanhGeluAVX512,
		Swish:        swishAVX512,
		HardSwish:    hardSwishAVX512,
		ScaleColumns: scaleColumnsAVX512,
		Exponentiate: exponentiateAVX512,
		Normalize:    normalizeAVX512,
		Depthwise:    depthwiseAVX512,
		MaxPool:      maxPoolAVX512,
		Blend:        blendAVX512,
		Measure:      measureAVX512,
		Quantize:     quantizeAVX512,
		ToWinograd:   map[int]func(Transform){2: toWinograd2AVX512, 4: toWinograd4AVX512},
		FromWinograd: map[int]func(Transform){2: fromWinograd2AVX512, 4: fromWinograd4AVX512},
		Transpose:    columns32AVX512,
		SetControl:   setControl,
	}
}
