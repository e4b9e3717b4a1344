package core

import (
	"context"
	"reflect"

	"github.com/ireerun/ireerun/core/internal/natives"
	"github.com/ireerun/ireerun/internal/element"
	"github.com/ireerun/ireerun/internal/hostvalue"
)

// Packed booleans, and integers such as i6, are not stored as Go would store them. They are read and written through a
// copy.

// needsStaging reports whether a slice of T differs from the view's bytes. [checkElement] must have accepted T.
func needsStaging[T Element](view *natives.View) bool {
	return view.Packed || element.IsPadded(view.Type) && reflect.TypeFor[T]() != reflect.TypeFor[Raw]()
}

func readStaged[T Element](ctx context.Context, view *natives.View) ([]T, error) {
	data, err := view.Download(ctx)
	if err != nil {
		return nil, err
	}
	if view.Packed {
		return elementsOf[T](data), nil
	}
	values := make([]T, view.Count())
	goType := typeOf[T]()
	return values, hostvalue.RecodeContext(ctx, bytesOf(values), goType, data, readingFor(view.Type, goType), len(values))
}

// readingFor returns the type as which stored integers are read into a Go type. An unsigned one gets their bits.
func readingFor(stored, goType element.Type) element.Type {
	if element.KindOf(goType) == element.Unsigned {
		return element.Make(element.Unsigned, stored.Bits())
	}
	return stored
}

func writeStaged[T Element](ctx context.Context, view *natives.View, values []T) error {
	if len(values) != view.Count() {
		return invalid("a %v tensor takes %d values, but %d were given", view, view.Count(), len(values))
	}
	if view.Packed {
		packed, err := hostvalue.PackBooleans(ctx, bytesOf(values))
		if err != nil {
			return err
		}
		return view.Buffer.Write(ctx, packed)
	}
	data := make([]byte, view.Buffer.Length)
	goType := typeOf[T]()
	if err := hostvalue.RecodeContext(ctx, data, readingFor(view.Type, goType), bytesOf(values), goType, len(values)); err != nil {
		return err
	}
	return view.Buffer.Write(ctx, data)
}

func lendStaged[T Element](ctx context.Context, view *natives.View, write bool, use func([]T)) error {
	values, err := readStaged[T](ctx, view)
	if err != nil {
		return err
	}
	use(values)
	if !write {
		return nil
	}
	return writeStaged(ctx, view, values)
}
