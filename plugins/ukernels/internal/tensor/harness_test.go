//go:build unix

package tensor

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"syscall"
	"testing"
	"unsafe"

	"github.com/ireerun/ireerun/plugins/ukernels/internal/simd"
	"github.com/ireerun/ireerun/sdk/cpu"
)

var nan = float32(math.NaN())

// trial is one seeded case. Its memory ends at a guard page, or starts at one.
type trial struct {
	testing.TB
	*rand.Rand
	set    *simd.Tensor
	mapped [][]byte
}

func eachSet(t *testing.T, test func(t *testing.T, set *simd.Tensor)) {
	if len(simd.Tensors()) == 0 {
		t.Skip("the kernels need AVX2")
	}
	for _, set := range simd.Tensors() {
		t.Run(set.Name, func(t *testing.T) { test(t, set) })
	}
}

func trials(t *testing.T, count int, test func(t *trial)) {
	eachSet(t, func(t *testing.T, set *simd.Tensor) {
		for seed := range count {
			one := &trial{TB: t, Rand: rand.New(rand.NewPCG(uint64(seed), 0)), set: set}
			test(one)
			one.unmap()
		}
	})
}

func (t *trial) unmap() {
	for _, mapping := range t.mapped {
		if err := syscall.Munmap(mapping); err != nil {
			t.Error(err)
		}
	}
}

func guarded[T any](t *trial, count int) []T {
	page, size := os.Getpagesize(), count*int(unsafe.Sizeof(*new(T)))
	mapping, err := syscall.Mmap(-1, 0, roundUp(size, page)+2*page, syscall.PROT_NONE, syscall.MAP_ANON|syscall.MAP_PRIVATE)
	if err != nil {
		t.Fatal(err)
	}
	t.mapped = append(t.mapped, mapping)
	if count == 0 {
		return nil
	}
	usable := mapping[page : len(mapping)-page]
	if err := syscall.Mprotect(usable, syscall.PROT_READ|syscall.PROT_WRITE); err != nil {
		t.Fatal(err)
	}
	if t.IntN(4) > 0 {
		usable = usable[len(usable)-size:]
	}
	return unsafe.Slice((*T)(unsafe.Pointer(&usable[0])), count)
}

func guardedCopy[T any](t *trial, values []T) []T {
	out := guarded[T](t, len(values))
	copy(out, values)
	return out
}

func bytesOf[T any](values []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*int(unsafe.Sizeof(*new(T))))
}

func (t *trial) pick(choices ...int) int { return choices[t.IntN(len(choices))] }

func (t *trial) sometimes() bool { return t.IntN(3) == 0 }

// size is now and then 0, and otherwise up to most.
func (t *trial) size(most int) int {
	if t.IntN(25) == 0 {
		return 0
	}
	return 1 + t.IntN(most)
}

func (t *trial) floats(count int, spread float64) []float32 {
	values := guarded[float32](t, count)
	for i := range values {
		values[i] = float32(spread * t.NormFloat64())
	}
	return values
}

// spoil sometimes plants a NaN.
func (t *trial) spoil(values []float32) []float32 {
	if len(values) > 0 && t.IntN(4) == 0 {
		values[t.IntN(len(values))] = nan
	}
	return values
}

const unwritten = 12345.5

func (t *trial) result(count int) []float32 {
	return guardedCopy(t, slices.Repeat([]float32{unwritten}, count))
}

// call is a dispatch of a kernel.
type call struct {
	name string
	cpu.Offer
}

// add takes constants and bindings.
func (c *call) add(operands ...any) *call {
	for _, operand := range operands {
		switch operand := operand.(type) {
		case int:
			c.Constants = append(c.Constants, uint32(operand))
		case bool:
			c.Constants = append(c.Constants, map[bool]uint32{true: 1}[operand])
		case float32:
			c.Constants = append(c.Constants, math.Float32bits(operand))
		case []float32:
			c.Bindings = append(c.Bindings, bytesOf(operand))
		case []int32:
			c.Bindings = append(c.Bindings, bytesOf(operand))
		case []int8:
			c.Bindings = append(c.Bindings, bytesOf(operand))
		case []uint8:
			c.Bindings = append(c.Bindings, operand)
		default:
			panic(fmt.Sprintf("%T is no operand", operand))
		}
	}
	return c
}

func newCall(name string, operands ...any) *call { return (&call{name: name}).add(operands...) }

func (c *call) String() string {
	return fmt.Sprintf("%s %v on %d workers", c.name, c.Constants, c.Workers)
}

func (c *call) plan(set *simd.Tensor) (cpu.Plan, error) {
	kernels := kernelsFor(set)
	return kernels[slices.IndexFunc(kernels, func(k cpu.Kernel) bool { return k.Name == c.name })].Plan(c.Offer)
}

// run takes the parts in any order, with NaN in their scratch. It first checks that the call is refused if cut short.
func (t *trial) run(c *call) {
	c.Workers = t.pick(1, 2, 3, 16)
	t.refusesShort(c)
	if err := t.try(c); err != nil {
		t.Fatalf("%v: %v", c, err)
	}
}

func (t *trial) try(c *call) error {
	plan, err := c.plan(t.set)
	if err != nil {
		return err
	}
	scratch := guarded[byte](t, plan.Scratch)
	dirt := slices.Repeat([]byte{0xFF}, plan.Scratch)
	for _, part := range t.Perm(plan.Parts) {
		copy(scratch, dirt)
		if err := plan.Run(part, scratch); err != nil {
			return err
		}
	}
	return nil
}

func (t *trial) refusesShort(c *call) {
	refuses := func(what string, change func(*cpu.Offer)) {
		short := *c
		short.Bindings = slices.Clone(c.Bindings)
		change(&short.Offer)
		if _, err := short.plan(t.set); err == nil {
			t.Fatalf("%v is taken with %s", c, what)
		}
	}
	refuses("a constant less", func(o *cpu.Offer) { o.Constants = o.Constants[:len(o.Constants)-1] })
	refuses("a binding less", func(o *cpu.Offer) { o.Bindings = o.Bindings[:len(o.Bindings)-1] })
	for i, binding := range c.Bindings {
		if len(binding) > 0 {
			refuses(fmt.Sprintf("a byte less in binding %d", i), func(o *cpu.Offer) { o.Bindings[i] = binding[:len(binding)-1] })
		}
	}
}

// near checks one result, to within a tolerance that is both absolute and relative.
func (t *trial) near(c *call, index int, got float32, want, tolerance float64) {
	same := float64(got) == want || math.IsNaN(want) && math.IsNaN(float64(got))
	if !same && !(math.Abs(float64(got)-want) <= tolerance*(1+math.Abs(want))) {
		t.Helper()
		t.Fatalf("%v: result %d is %v, not %v", c, index, got, want)
	}
}

// ending is an activation, and its reference.
type ending struct {
	operands []any
	apply    func(float64) float64
}

func endings() []ending {
	with := func(kind int, first, second float32, apply func(float64) float64) ending {
		return ending{operands: []any{kind, first, second}, apply: apply}
	}
	return []ending{
		with(clampKind, -infinity, infinity, func(x float64) float64 { return x }),
		with(clampKind, 0, infinity, func(x float64) float64 { return max(x, 0) }),
		with(clampKind, -0.5, 0.25, func(x float64) float64 { return min(max(x, -0.5), 0.25) }),
		with(leakyReluKind, 0.125, 0, func(x float64) float64 { return max(x, x/8) }),
		with(geluKind, 0, 0, func(x float64) float64 { return x * math.Erfc(-x/math.Sqrt2) / 2 }),
		with(tanhGeluKind, 0, 0, func(x float64) float64 {
			return x * (1 + math.Tanh(math.Sqrt(2/math.Pi)*(x+0.044715*x*x*x))) / 2
		}),
		with(swishKind, 1.75, 0, func(x float64) float64 { return x / (1 + math.Exp(-1.75*x)) }),
		with(hardSwishKind, 0, 0, func(x float64) float64 { return x * min(max(x/6+0.5, 0), 1) }),
	}
}

func (t *trial) ending() ending { return endings()[t.IntN(len(endings()))] }

// finish gives a product its epilogue, runs it, and checks each result against the sum for its row and column.
func (t *trial) finish(c *call, rows, groups, columns int, tolerance float64, sum func(row, column int) float64) {
	padded, width := roundUp(columns, vectorFloats), groups*columns
	end, hasAddend := t.ending(), t.sometimes()
	bias, addend, out := t.floats(groups*padded, 1), t.floats(rows*width, 1), t.result(rows*width)
	c.add(hasAddend).add(end.operands...).add(bias)
	if hasAddend {
		c.add(addend)
	}
	t.run(c.add(out))
	for i, got := range out {
		row, column := i/width, i%width
		want := sum(row, column) + float64(bias[column/columns*padded+column%columns])
		if hasAddend {
			want += float64(addend[i])
		}
		t.near(c, i, got, end.apply(want), tolerance)
	}
}

// pack lays out a matrix of words in strips.
func pack[T any](steps, columns int, at func(step, column int) T) (packed []T) {
	for first := 0; first < columns; first += simd.StripColumns {
		for step := range steps {
			for column := first; column < min(first+simd.StripColumns, roundUp(columns, vectorFloats)); column++ {
				var word T
				if column < columns {
					word = at(step, column)
				}
				packed = append(packed, word)
			}
		}
	}
	return packed
}
