package jit

import "math"

// The constants at the start of the code. Each fills a vector.
const (
	poolSign = iota
	poolMagnitude
	poolLowest
	poolHighest
	poolLog2E
	poolLn2High
	poolLn2Low
	poolOne // And from here 1/n! for n from 0 to taylorDegree.

	taylorDegree = 7
)

func (a *assembler) constantPool() {
	const ln2High = 0x2C6 / 1024.0 // It has so few bits that its product with an exponent is exact.
	bits := math.Float32bits
	constants := []uint32{
		poolSign:      1 << 31,
		poolMagnitude: 1<<31 - 1,
		poolLowest:    bits(-110),
		poolHighest:   bits(90),
		poolLog2E:     bits(math.Log2E),
		poolLn2High:   bits(ln2High),
		poolLn2Low:    bits(math.Ln2 - ln2High),
	}
	term := 1.0
	for n := 0; n <= taylorDegree; n++ {
		constants = append(constants, bits(float32(term)))
		term /= float64(n + 1)
	}
	for _, constant := range constants {
		for range lanes {
			a.u32(constant)
		}
	}
}

func pooled(index int) place { return place{mode: inCode, offset: int32(vectorBytes * index)} }

// exp sets each lane of r to e^x for that of from, as 2^k * e^(x - k ln 2). Size is long or 0.
// The result may be one unit in the last place from the interpreter's.
func (a *assembler) exp(r, from register, size vexOpcode) {
	const x, k, half = xmm0, xmm1, xmm2
	const mantissaBits = 23
	ps := func(op vexOpcode, to, left register, right place) { a.vex(op|size, false, to, left, right) }
	shift := func(field, to, from register, count byte) {
		ps(vpshift32, field, to, direct(from))
		a.bytes(count)
	}
	// Clamp x to limits past which the result is 0 or infinite. A NaN gets through as the second operand.
	ps(vload, r, 0, pooled(poolLowest))
	ps(vmax, x, r, direct(from))
	ps(vload, r, 0, pooled(poolHighest))
	ps(vmin, x, r, direct(x))
	ps(vmul, half, x, pooled(poolLog2E))
	ps(vcvtps2dq, k, 0, direct(half))
	ps(vcvtdq2ps, half, 0, direct(k))
	ps(vfnmadd231ps, x, half, pooled(poolLn2High))
	ps(vfnmadd231ps, x, half, pooled(poolLn2Low))
	ps(vload, r, 0, pooled(poolOne+taylorDegree))
	for n := taylorDegree - 1; n >= 0; n-- {
		ps(vfmadd213ps, r, x, pooled(poolOne+n))
	}
	// 2^k may not be a normal number, but each of its halves is.
	shift(shiftRightField, half, k, 1)
	ps(vpsubd, k, k, direct(half))
	for _, power := range []register{half, k} {
		shift(shiftLeftField, power, power, mantissaBits)
		ps(vpaddd, power, power, pooled(poolOne))
		ps(vmul, r, r, direct(power))
	}
}
