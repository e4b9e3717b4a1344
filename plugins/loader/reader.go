package loader

import (
	"math"
	"runtime/debug"
	"unsafe"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/sdk/dylib"
)

// mostItems is far more than any sound list or count has.
const mostItems = 1 << 16

// reader copies a struct's values out of the library, and keeps the first that breaks the header's contract.
// What it returns after that is of no use.
type reader struct {
	// subject is the struct's name in the header.
	subject string
	err     error
}

func (r *reader) refuse(field, format string, args ...any) {
	if r.err == nil {
		args = append([]any{r.subject, field}, args...)
		r.err = hal.Errorf(hal.InvalidArgument, "%s.%s "+format+"; correct the driver as ireerun_driver.h describes", args...)
	}
}

// follow runs read, which follows a field's pointer, and refuses the field if that faults.
func (r *reader) follow(field string, read func()) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if recover() != nil {
			r.refuse(field, "points to memory that cannot be read")
		}
	}()
	read()
}

func (r *reader) text(field string, address uintptr) (text string) {
	r.follow(field, func() { text = dylib.TextAt(address) })
	return text
}

func (r *reader) requiredText(field string, address uintptr) string {
	text := r.text(field, address)
	if text == "" {
		r.refuse(field, "is NULL or empty")
	}
	return text
}

// list reads strings up to a NULL.
func (r *reader) list(field string, address uintptr) (list []string) {
	r.follow(field, func() {
		for next := address; next != 0 && *at[uintptr](next) != 0; next += unsafe.Sizeof(next) {
			list = append(list, dylib.TextAt(*at[uintptr](next)))
		}
	})
	return list
}

func (r *reader) requiredList(field string, address uintptr) []string {
	list := r.list(field, address)
	if len(list) == 0 {
		r.refuse(field, "is NULL or empty")
	}
	return list
}

func (r *reader) count(field string, value, most uint64) int {
	if value > most {
		r.refuse(field, "is %d, and can be at most %d", value, most)
		return 0
	}
	return int(value)
}

// bytes reads a size. The bound leaves room to add several.
func (r *reader) bytes(field string, value uint64) int64 {
	return int64(r.count(field, value, math.MaxInt64>>4))
}

func (r *reader) alignment(field string, value, most uint64) int64 {
	if value&(value-1) != 0 {
		r.refuse(field, "is %d, which is no power of two", value)
	}
	return int64(r.count(field, value, most))
}

func (r *reader) require(field string, function dylib.Function) {
	if function == 0 {
		r.refuse(field, "is NULL, but is required")
	}
}

// together refuses one half of a pair of functions.
func (r *reader) together(firstField string, first dylib.Function, secondField string, second dylib.Function) {
	if first != 0 && second == 0 {
		r.refuse(secondField, "is NULL, but %s needs it", firstField)
	}
	if first == 0 && second != 0 {
		r.refuse(firstField, "is NULL, but %s needs it", secondField)
	}
}

// readArray copies an array of structs.
func readArray[T any](r *reader, field string, address uintptr, count int) (items []T) {
	if address == 0 && count > 0 {
		r.refuse(field, "is NULL, but its count is %d", count)
		return nil
	}
	r.follow(field, func() { items = append(items, unsafe.Slice(at[T](address), count)...) })
	return items
}

// at returns a pointer into the library's memory.
func at[T any](address uintptr) *T { return *(**T)(unsafe.Pointer(&address)) }
