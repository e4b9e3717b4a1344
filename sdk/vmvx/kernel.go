package vmvx

import (
	"fmt"
	"math"
	"math/bits"
	"strings"
	"unsafe"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/core/vm"
	"github.com/ireerun/ireerun/internal/bytecode"
	"github.com/ireerun/ireerun/internal/status"
)

// Kernel is a Go function that VMVX code can import.
type Kernel struct {
	// Name is the import's whole name: "vmvx.mmt4d".
	Name string
	// Signature is "0", the arguments, "_" and the results, or "v" for none: "0rIIIrIIIII_v". The letters are i for
	// i32, I for i64, f for f32, F for f64, and r for a buffer, which only an argument can be.
	Signature string
	// Func runs on many goroutines at once. Its error, or its panic, fails the dispatch; see [hal.Errorf] for codes.
	// If it takes no buffer, its results must depend on its arguments alone.
	Func func(call *Call) error
}

// Call is one call of a kernel. It, and the slices that it gives, are valid until the kernel returns.
// Arguments and results count from 0. Asking for a number of a kind that the signature does not give panics.
type Call struct {
	signature     *bytecode.Signature
	thread        *vm.Thread
	args, results []vm.Value
}

// Int returns an i64 argument, or an i32 with its sign extended.
func (c *Call) Int(arg int) int64 {
	if c.unset() {
		return 0
	}
	switch c.signature.Args[arg] {
	case 'I':
		return int64(c.args[arg].Bits)
	case 'i':
		return int64(int32(c.args[arg].Bits))
	}
	panic("the argument is not an integer")
}

// Float returns an f32 or f64 argument.
func (c *Call) Float(arg int) float64 {
	if c.unset() {
		return 0
	}
	if kind(c.signature.Args, arg, "fF") == 'f' {
		return float64(math.Float32frombits(uint32(c.args[arg].Bits)))
	}
	return math.Float64frombits(c.args[arg].Bits)
}

// SetInt sets an i32 or i64 result.
func (c *Call) SetInt(result int, value int64) {
	if c.unset() {
		return
	}
	if kind(c.signature.Results, result, "iI") == 'i' {
		value = int64(uint32(value))
	}
	c.results[result].Bits = uint64(value)
}

// SetFloat sets an f32 or f64 result.
func (c *Call) SetFloat(result int, value float64) {
	if c.unset() {
		return
	}
	c.results[result].Bits = math.Float64bits(value)
	if kind(c.signature.Results, result, "fF") == 'f' {
		c.results[result].Bits = uint64(math.Float32bits(float32(value)))
	}
}

// Err returns an error once nobody wants the result any more. It is cheap: a kernel that may run long should ask now
// and then, and return it.
func (c *Call) Err() error {
	if c.unset() || c.thread.Context == nil {
		return nil
	}
	return status.FromContext(c.thread.Context)
}

// unset reports whether the call is nil or a zero value, which has no arguments and no results.
func (c *Call) unset() bool { return c == nil || c.signature == nil }

// buffer returns an argument, or nil if that is no buffer.
func (c *Call) buffer(arg int) *vm.Buffer {
	if c == nil || arg < 0 || arg >= len(c.args) {
		return nil
	}
	buffer, _ := c.args[arg].Ref.(*vm.Buffer)
	return buffer
}

func kind(letters string, index int, allowed string) byte {
	if letter := letters[index]; letter == allowed[0] || letter == allowed[1] {
		return letter
	}
	panic(fmt.Sprintf("value %d of %q is not of the kind %q", index, letters, allowed))
}

// Layout places a matrix in a buffer. Every field counts elements.
type Layout struct {
	Offset                  int64
	Rows, Columns           int64
	RowStride, ColumnStride int64
}

// Element is a type that a buffer can be read as.
type Element interface {
	~int8 | ~uint8 | ~int16 | ~uint16 | ~int32 | ~uint32 | ~int64 | ~uint64 | ~float32 | ~float64
}

// Input checks that a matrix lies inside a buffer argument, and returns the buffer from the matrix's first element to
// its last: row r and column c are at r*RowStride + c*ColumnStride. An empty matrix gives an empty slice.
// The slice must not be changed.
func Input[T Element](call *Call, arg int, layout Layout) ([]T, error) {
	buffer := call.buffer(arg)
	if buffer == nil {
		return nil, hal.Errorf(hal.InvalidArgument, "argument %d is not a buffer", arg)
	}
	if layout.Rows == 0 || layout.Columns == 0 {
		return nil, nil
	}
	size := int64(unsafe.Sizeof(T(0)))
	span, ok := layout.span()
	elements := buffer.Len() / size
	inside := ok && span <= elements && layout.Offset <= elements-span
	if !inside {
		return nil, hal.Errorf(hal.OutOfRange,
			"out-of-bounds access: argument %d has %dx%d elements of %d bytes at offset %d with strides %d and %d, "+
				"but the buffer length is %d elements",
			arg, layout.Rows, layout.Columns, size, layout.Offset, layout.RowStride, layout.ColumnStride, elements)
	}
	data, err := buffer.Bytes()
	if err != nil {
		return nil, err
	}
	return unsafe.Slice((*T)(unsafe.Pointer(&data[layout.Offset*size])), span), nil
}

// Output is like [Input], for a matrix that the kernel changes.
func Output[T Element](call *Call, arg int, layout Layout) ([]T, error) {
	if buffer := call.buffer(arg); buffer != nil && !buffer.Writable() {
		return nil, hal.Errorf(status.PermissionDenied,
			"argument %d is a read-only buffer, but the kernel writes to it", arg)
	}
	return Input[T](call, arg, layout)
}

// span counts the elements from a matrix's first to its last. It is not ok if that overflows or anything is negative.
// The stride of a single row or column is never used, so it may be anything.
func (l Layout) span() (span int64, ok bool) {
	rowsHigh, rows := bits.Mul64(uint64(l.Rows-1), uint64(l.RowStride))
	columnsHigh, columns := bits.Mul64(uint64(l.Columns-1), uint64(l.ColumnStride))
	negative := l.Offset|l.Rows|l.Columns < 0
	overflows := rowsHigh|columnsHigh|(rows|columns)>>62 != 0 // Two terms below 1<<62 have a sum that fits.
	return int64(rows + columns + 1), !negative && !overflows
}

// native checks a kernel and adapts it to the VM, for threads whose Host is a *Call to reuse.
// It also returns the name of the kernel's module.
func (k Kernel) native() (module string, native vm.Native, err error) {
	module, name, _ := strings.Cut(k.Name, ".")
	signature, err := bytecode.ParseSignature(k.Signature)
	switch {
	case module == "" || name == "":
		return "", native, hal.Errorf(hal.InvalidArgument, "the kernel %q needs a name like vmvx.NAME", k.Name)
	case err != nil || signature.Variadic() || strings.Contains(signature.Results, "r"):
		return "", native, hal.Errorf(hal.InvalidArgument,
			"the kernel %s has the signature %q, but needs one like 0rIi_I, with no buffer as a result", k.Name, k.Signature)
	case k.Func == nil:
		return "", native, hal.Errorf(hal.InvalidArgument, "the kernel %s has no Func", k.Name)
	}
	run := func(t *vm.Thread, args, results []vm.Value) error {
		call := t.Host.(*Call)
		*call = Call{signature: &signature, thread: t, args: args, results: results}
		return k.Func(call)
	}
	return module, vm.Native{Name: name, Signature: k.Signature, Func: run}, nil
}
