package ukernels

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"pgregory.net/rapid"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/plugins/ukernels/internal/simd"
	"github.com/ireerun/ireerun/sdk/vmvx"
)

// caller calls a kernel with numbers and slices.
type caller func(name string, args ...any) ([]uint64, error)

func bytesOf[T vmvx.Element](data []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(data))), len(data)*int(unsafe.Sizeof(T(0))))
}

func openSet(t testing.TB, set *simd.Set) caller {
	device, err := vmvx.NewProvider("test", kernels(set)).Open(t.Context(), hal.Settings{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = device.Close() })
	return func(name string, args ...any) ([]uint64, error) {
		converted := make([]hal.KernelArgument, len(args))
		for i, arg := range args {
			if number, ok := arg.(int); ok {
				converted[i].Bits = uint64(number)
			} else {
				converted[i].Buffer = arg.([]byte)
			}
		}
		return device.(hal.KernelCaller).CallKernel("vmvx."+name, converted)
	}
}

// forEachSet checks a property with every instruction set that this CPU has.
func forEachSet(t *testing.T, property func(t *rapid.T, set *simd.Set, call caller)) {
	for _, set := range simd.Available() {
		t.Run(set.Name, func(t *testing.T) {
			call := openSet(t, set)
			rapid.Check(t, func(t *rapid.T) { property(t, set, call) })
		})
	}
}

// strided is a test's matrix. Its data has a margin at each end, to show stray writes.
type strided[T vmvx.Element] struct {
	data                            []T
	offset, rowStride, columnStride int
}

func draw[T vmvx.Element](t *rapid.T, rows, columns, columnStride int, element func(*rand.Rand) T) strided[T] {
	m := strided[T]{offset: rapid.IntRange(0, 5).Draw(t, "offset"), columnStride: columnStride}
	m.rowStride = columns*columnStride + rapid.IntRange(0, 3).Draw(t, "gap")
	random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
	m.data = make([]T, m.offset+rows*m.rowStride+32)
	for i := range m.data {
		m.data[i] = element(random)
	}
	return m
}

func (m strided[T]) at(row, column int) *T {
	return &m.data[m.offset+row*m.rowStride+column*m.columnStride]
}

func (m strided[T]) clone() strided[T] {
	m.data = slices.Clone(m.data)
	return m
}

func (m strided[T]) view() []any {
	return []any{bytesOf(m.data), m.offset, m.rowStride, m.columnStride}
}

func anyBits[T vmvx.Element](random *rand.Rand) T { return T(random.Uint64()) }

func small[T vmvx.Element](random *rand.Rand) T { return T(random.IntN(256) - 128) }

func must(t *rapid.T, call caller, name string, args ...[]any) {
	if _, err := call(name, slices.Concat(args...)...); err != nil {
		t.Fatal(err)
	}
}

func same[T vmvx.Element](t *rapid.T, got, want strided[T]) {
	if !slices.Equal(got.data, want.data) {
		t.Fatalf("got  %v\nwant %v", got.data, want.data)
	}
}

func TestHasEveryImport(t *testing.T) {
	if count := len(Provider().Info().Kernels) - len(Offers()); count != 32 {
		t.Errorf("got %d kernels for VMVX, want 32", count)
	}
}

func TestElementwiseValues(t *testing.T) {
	f := math.Float32bits
	const minus8 = 1<<32 - 8
	for _, set := range simd.Available() {
		call := openSet(t, set)
		for name, c := range map[string][3]uint32{
			"add.2d.f32": {f(1.5), f(2), f(3.5)}, "sub.2d.f32": {f(1.5), f(2), f(-0.5)}, "mul.2d.f32": {f(1.5), f(2), f(3)},
			"div.2d.f32": {f(1.5), f(2), f(0.75)}, "add.2d.i32": {minus8, 9, 1}, "sub.2d.i32": {1, 9, minus8},
			"mul.2d.i32": {6, 7, 42}, "and.2d.i32": {6, 3, 2}, "or.2d.i32": {6, 3, 7}, "xor.2d.i32": {6, 3, 5},
			"shl.2d.i32": {3, 34, 12}, "shrs.2d.i32": {minus8, 2, 1<<32 - 2}, "shru.2d.i32": {minus8, 29, 7},
			"divs.2d.i32": {minus8, 3, 1<<32 - 2}, "divu.2d.i32": {minus8, 1 << 30, 3}, "abs.2d.f32": {f(-2), 0, f(2)},
			"neg.2d.f32": {f(2), 0, f(-2)}, "ceil.2d.f32": {f(-1.5), 0, f(-1)}, "floor.2d.f32": {f(-1.5), 0, f(-2)},
			"exp.2d.f32": {0, 0, f(1)}, "log.2d.f32": {f(2), 0, f(math.Ln2)}, "rsqrt.2d.f32": {f(4), 0, f(0.5)},
			"ctlz.2d.i32": {1<<25 - 1, 0, 7},
		} {
			got := []uint32{0}
			args := []any{bytesOf(c[:1]), 0, 0, 0}
			if c[1] != 0 {
				args = append(args, bytesOf(c[1:2]), 0, 0, 0)
			}
			if _, err := call(name, append(args, bytesOf(got), 0, 0, 0, 1, 1)...); err != nil || got[0] != c[2] {
				t.Errorf("%s %s: got %#x, %v; want %#x", set.Name, name, got[0], err, c[2])
			}
		}
	}
}

// agree allows any NaN for another, and the given units in the last place.
func agree(name string, got, want uint32) bool {
	units := map[string]int64{"exp.2d.f32": 1, "log.2d.f32": 1}[name]
	isNaN := func(bits uint32) bool { return bits&^(1<<31) > 0x7F800000 }
	distance := int64(got) - int64(want)
	return max(distance, -distance) <= units || (strings.HasSuffix(name, "f32") && isNaN(got) && isNaN(want))
}

func interesting(random *rand.Rand) uint32 {
	special := []float64{0, math.Copysign(0, -1), 1, -1, math.Inf(1), math.Inf(-1), math.NaN(), 1e-45, 88.72, -103.9}
	return []uint32{
		random.Uint32(), random.Uint32() >> random.IntN(32), math.Float32bits(float32(random.NormFloat64() * 30)),
		math.Float32bits(float32(special[random.IntN(len(special))])),
	}[random.IntN(4)]
}

func TestElementwiseMatchesPlainGo(t *testing.T) {
	plain := openSet(t, simd.Available()[0])
	forEachSet(t, func(t *rapid.T, set *simd.Set, call caller) {
		rows := rapid.IntRange(0, 3).Draw(t, "rows")
		columns := rapid.SampledFrom([]int{0, 1, 7, 16, 33, 64, 1030}).Draw(t, "columns")
		a := draw(t, rows, columns, rapid.SampledFrom([]int{1, 1, 0, 2}).Draw(t, "stride"), interesting)
		b := draw(t, rows, columns, rapid.SampledFrom([]int{1, 1, 0, 3}).Draw(t, "stride"), interesting)
		out := draw(t, rows, columns, rapid.SampledFrom([]int{1, 1, 2}).Draw(t, "stride"), anyBits[uint32])
		for _, kernel := range elementwiseKernels(set) {
			name, inputs := strings.TrimPrefix(kernel.Name, "vmvx."), a.view()
			if kernel.Signature == binarySignature {
				inputs = append(inputs, b.view()...)
			}
			got, want := out.clone(), out.clone()
			_, err := call(name, slices.Concat(inputs, got.view(), []any{rows, columns})...)
			_, wantErr := plain(name, slices.Concat(inputs, want.view(), []any{rows, columns})...)
			if (err != nil) != (wantErr != nil) || (err != nil && !strings.Contains(err.Error(), "integer")) {
				t.Fatalf("%s: got %v, want %v", name, err, wantErr)
			}
			for i := range got.data {
				if !agree(name, got.data[i], want.data[i]) {
					t.Fatalf("%s: element %d is %#x, want %#x", name, i, got.data[i], want.data[i])
				}
			}
		}
	})
}

func TestExpAndLogOverTheWholeRange(t *testing.T) {
	in := make([]uint32, 1<<18)
	for i := range in {
		in[i] = uint32(i) * 16_381
	}
	for _, set := range simd.Available() {
		for name, exact := range map[string]func(float64) float64{"exp.2d.f32": math.Exp, "log.2d.f32": math.Log} {
			got := make([]uint32, len(in))
			if _, err := openSet(t, set)(name, bytesOf(in), 0, 0, 1, bytesOf(got), 0, 0, 1, 1, len(in)); err != nil {
				t.Fatal(err)
			}
			for i, bits := range in {
				if want := float32(exact(float64(math.Float32frombits(bits)))); !agree(name, got[i], math.Float32bits(want)) {
					t.Fatalf("%s %s(%g) = %g, want %g", set.Name, name, math.Float32frombits(bits), math.Float32frombits(got[i]), want)
				}
			}
		}
	}
}

func checkCopy[T vmvx.Element](t *rapid.T, call caller, name string) {
	rows, columns := rapid.IntRange(0, 4).Draw(t, "rows"), rapid.IntRange(0, 20).Draw(t, "columns")
	in := draw(t, rows, columns, rapid.IntRange(0, 2).Draw(t, "stride"), anyBits[T])
	out := draw(t, rows, columns, rapid.IntRange(1, 2).Draw(t, "stride"), anyBits[T])
	want := out.clone()
	for i := range rows * columns {
		*want.at(i/columns, i%columns) = *in.at(i/columns, i%columns)
	}
	must(t, call, name, in.view(), out.view(), []any{rows, columns})
	same(t, out, want)
}

func TestCopyAndFill(t *testing.T) {
	call := openSet(t, simd.Best())
	rapid.Check(t, func(t *rapid.T) {
		checkCopy[uint8](t, call, "copy.2d.x8")
		checkCopy[uint16](t, call, "copy.2d.x16")
		checkCopy[uint32](t, call, "copy.2d.x32")
		checkCopy[uint64](t, call, "copy.2d.x64")
		rows, columns := rapid.IntRange(0, 4).Draw(t, "rows"), rapid.IntRange(0, 20).Draw(t, "columns")
		out := draw(t, rows, columns, 1, anyBits[uint32])
		want := out.clone()
		for i := range rows * columns {
			*want.at(i/columns, i%columns) = 0xCAFEF00D
		}
		must(t, call, "fill.2d.x32", []any{0xCAFEF00D}, out.view()[:3], []any{rows, columns})
		same(t, out, want)
	})
}

// checkMultiply uses small integers, whose sums are exact in any order.
func checkMultiply[In int8 | float32, Out int32 | float32](t *rapid.T, call caller, flags int) {
	m := rapid.IntRange(0, 2).Draw(t, "m")
	n := rapid.IntRange(0, 2).Draw(t, "n")
	k := rapid.SampledFrom([]int{1, 2, 17, 0}).Draw(t, "k")
	m0, n0, k0 := side, side, side
	if rapid.IntRange(0, 3).Draw(t, "other tiles") == 3 {
		m0 = rapid.IntRange(1, 9).Draw(t, "m0")
		n0 = rapid.IntRange(1, 9).Draw(t, "n0")
		k0 = rapid.IntRange(1, 4).Draw(t, "k0")
	}
	flags |= rapid.SampledFrom([]int{0, accumulate}).Draw(t, "accumulate")
	lhs := draw(t, m, k*m0*k0, 1, small[In])
	rhs := draw(t, n, k*n0*k0, 1, small[In])
	out := draw(t, m, n*m0*n0, 1, small[Out])
	want := out.clone()
	for row := range m * m0 {
		for column := range n * n0 {
			sum := want.at(row/m0, (column/n0*m0+row%m0)*n0+column%n0)
			if flags&accumulate == 0 {
				*sum = 0
			}
			for d := range k * k0 {
				*sum += Out(*lhs.at(row/m0, (d/k0*m0+row%m0)*k0+d%k0)) * Out(*rhs.at(column/n0, (d/k0*n0+column%n0)*k0+d%k0))
			}
		}
	}
	must(t, call, "mmt4d", lhs.view()[:3], rhs.view()[:3], out.view()[:3], []any{m, n, k, m0, n0, k0, flags})
	same(t, out, want)
}

func TestMmt4d(t *testing.T) {
	forEachSet(t, func(t *rapid.T, _ *simd.Set, call caller) {
		checkMultiply[float32, float32](t, call, typeF32)
		checkMultiply[int8, int32](t, call, typeI8)
	})
}

func checkPack[T uint8 | uint32](t *rapid.T, call caller, flags, tileRows, tileColumns int) {
	rows := rapid.SampledFrom([]int{35, 16, 3, 0}).Draw(t, "rows")
	columns := rapid.SampledFrom([]int{53, 32, 5, 0}).Draw(t, "columns")
	gridRows := (rows+tileRows-1)/tileRows + rapid.IntRange(0, 1).Draw(t, "spare")
	gridColumns := (columns + tileColumns - 1) / tileColumns
	sizes := []int{gridRows, gridColumns, tileRows, tileColumns}
	transposed := func(pair []int) []int {
		if flags&transposeOuter != 0 {
			pair[0], pair[1] = pair[1], pair[0]
		}
		if flags&transposeInner != 0 {
			pair[2], pair[3] = pair[3], pair[2]
		}
		return pair
	}
	sizes = transposed(sizes)
	plain := draw(t, rows, columns, rapid.SampledFrom([]int{1, 1, 1, 2}).Draw(t, "stride"), anyBits[T])
	packed := draw(t, sizes[0], sizes[1]*sizes[2]*sizes[3], 1, anyBits[T])
	want := packed.clone()
	for row := range gridRows * tileRows {
		for column := range gridColumns * tileColumns {
			index := transposed([]int{row / tileRows, column / tileColumns, row % tileRows, column % tileColumns})
			element := want.at(index[0], (index[1]*sizes[2]+index[2])*sizes[3]+index[3])
			*element = 77
			if row < rows && column < columns {
				*element = *plain.at(row, column)
			}
		}
	}
	packedSizes := []any{sizes[0], sizes[1], sizes[2], sizes[3]}
	must(t, call, "pack", plain.view(), packed.view(), []any{rows, columns}, packedSizes, []any{77, flags})
	same(t, packed, want)
	if flags&typeMask != typeI8 {
		back := plain.clone()
		for i := range rows * columns {
			*back.at(i/columns, i%columns) = 0
		}
		must(t, call, "unpack", packed.view(), back.view(), packedSizes, []any{rows, columns, flags})
		same(t, back, plain)
	}
}

func TestPackAndUnpack(t *testing.T) {
	forEachSet(t, func(t *rapid.T, _ *simd.Set, call caller) {
		flags := rapid.SampledFrom([]int{0, transposeInner | transposeOuter, transposeInner, transposeOuter}).Draw(t, "flags")
		for _, tile := range [][2]int{{side, side}, {side, 1}, {2, side}, {3, 5}} {
			checkPack[uint32](t, call, flags|typeF32, tile[0], tile[1])
			checkPack[uint8](t, call, flags|typeI8, tile[0], tile[1])
		}
	})
}

func TestTileSizesAreThoseTheCompilerAssumes(t *testing.T) {
	call := openSet(t, simd.Best())
	for _, flags := range []int{0x101, 0x102, 0x103, 0x201, 0x202, 0x203, 0x301} {
		if got, err := call("query_tile_sizes.2d", math.MinInt64, 7, flags); err != nil || !slices.Equal(got, []uint64{16, 16}) {
			t.Errorf("flags %#x: got %v, %v", flags, got, err)
		}
	}
}

func TestRefusals(t *testing.T) {
	call, data := openSet(t, simd.Best()), make([]byte, 64)
	least, minusOne := bytesOf([]int32{math.MinInt32}), bytesOf([]int32{-1})
	for _, c := range []struct {
		name string
		args []any
		code hal.Code
		text string
	}{
		{"neg.2d.f32", []any{data, 1, 4, 1, data, 0, 4, 1, 4, 4}, hal.OutOfRange, "at offset 1 with strides 4 and 1, but the buffer length is 16"},
		{"copy.2d.x8", []any{data, 0, 1 << 62, 1, data, 0, 1, 1, 5, 1}, hal.OutOfRange, "argument 0"},
		{"fill.2d.x32", []any{0, data, 4, -1, 2, 2}, hal.OutOfRange, "argument 1"},
		{"divu.2d.i32", []any{data, 0, 0, 0, data, 0, 0, 0, data, 0, 0, 0, 1, 1}, hal.InvalidArgument, "division by zero"},
		{"divs.2d.i32", []any{least, 0, 0, 0, minusOne, 0, 0, 0, data, 0, 0, 0, 1, 1}, hal.OutOfRange, "overflow"},
		{"mmt4d", []any{data, 0, 0, data, 0, 0, data, 0, 0, 1, 1, 1 << 62, 2, 2, 2, 1}, hal.OutOfRange, "argument 0"},
		{"mmt4d", []any{data, 0, 0, data, 0, 0, data, 0, 0, 1, 1, 1, 1, 1, 1, 3}, hal.Unimplemented, "f32 and i8"},
		{"pack", []any{data, 0, 4, 1, data, 0, 4, 1, 3, 2, 1, 1, 2, 2, 0, 1}, hal.InvalidArgument, "do not cover a 3x2 matrix"},
		{"query_tile_sizes.2d", []any{1, 1, 0x100}, hal.InvalidArgument, "no operand"},
	} {
		if _, err := call(c.name, c.args...); !errors.Is(err, c.code) || !strings.Contains(err.Error(), c.text) {
			t.Errorf("%s%v: got %v, want %v with %q", c.name, c.args, err, c.code, c.text)
		}
	}
}

func TestWildArgumentsStayInsideTheirBuffers(t *testing.T) {
	const size, margin = 8192, 8192
	forEachSet(t, func(t *rapid.T, set *simd.Set, call caller) {
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		numbers := []int{0, 1, 1, 1, 2, 2, 3, side, side, 64, 500, -1, 1 << 62, math.MinInt64}
		for _, kernel := range kernels(set) {
			memory, args := make([]byte, size+2*margin), []any{}
			for i := range size {
				memory[margin+i] = 1
			}
			letters, _, _ := strings.Cut(kernel.Signature[1:], "_")
			for i, letter := range letters {
				switch choices := len(numbers); {
				case letter == 'r':
					args = append(args, memory[margin:margin+size])
				case letter == 'i' && i == len(letters)-1:
					args = append(args, 1+random.IntN(2)|random.IntN(4)<<8)
				default:
					if strings.Contains(kernel.Name, ".2d.") && i >= len(letters)-2 {
						choices -= 2 // With strides of zero, such a size is valid and endless.
					}
					args = append(args, numbers[random.IntN(1+random.IntN(choices))])
				}
			}
			if strings.HasSuffix(kernel.Name, "pack") || strings.HasSuffix(kernel.Name, "mmt4d") {
				for i := 2; i < 9; i++ {
					if args[i] == any(0) {
						args[i] = 1 // As above.
					}
				}
			}
			_, err := call(strings.TrimPrefix(kernel.Name, "vmvx."), args...)
			outside := slices.Concat(memory[:margin], memory[margin+size:])
			if errors.Is(err, hal.Internal) || slices.Max(outside) != 0 {
				t.Fatalf("%s: %v", kernel.Name, err)
			}
		}
	})
}
