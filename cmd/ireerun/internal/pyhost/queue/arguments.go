package queue

import (
	"slices"

	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/element"
)

// Arguments are a function's own, in which a held [*Value] may stand for any item.
// Whoever is given them closes their tensors and releases their values.
type Arguments []any

// Close closes the tensors and releases the values.
func (a Arguments) Close() {
	core.Results(a).Close()
	a.each(func(slot *any) {
		if value, ok := (*slot).(*Value); ok {
			value.Release()
		}
	})
}

// each visits every item that is not a list.
func (a Arguments) each(visit func(slot *any)) {
	for i := range a {
		if list, ok := a[i].([]any); ok {
			Arguments(list).each(visit)
		} else {
			visit(&a[i])
		}
	}
}

// resolved returns a copy with each value replaced by its item.
func (a Arguments) resolved() []any {
	items := slices.Clone(a)
	for i, item := range items {
		switch v := item.(type) {
		case *Value:
			items[i] = v.item
		case []any:
			items[i] = Arguments(v).resolved()
		}
	}
	return items
}

// size returns the bytes of the arguments, apart from the values among them.
func (a Arguments) size() (size int64) {
	a.each(func(slot *any) {
		switch v := (*slot).(type) {
		case core.Array:
			size += int64(len(v.Data))
		case core.Bytes:
			size += int64(len(v))
		case *core.Tensor:
			bytes, _ := element.ByteSize(element.Type(v.Type()), v.Shape()) // A tensor that exists has a size.
			size += int64(bytes)
		}
	})
	return size
}
