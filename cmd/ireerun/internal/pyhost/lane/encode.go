package lane

import (
	"context"
	"encoding/binary"
	"math"

	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/element"
	"github.com/ireerun/ireerun/internal/status"
)

var errTooMany = status.Errorf(status.ResourceExhausted, "the results have too many items to be sent to Python; return tensors, not long lists")

// lender shows a value's data to look.
type lender func(look func([]byte)) error

// encoder writes one reply.
type encoder struct {
	// words leave the window if they outgrow their part of it.
	words []byte
	data  dataPart
	// large are the values whose data has to follow in pieces.
	large []lender
}

func (e *encoder) message(ctx context.Context, values []any) error {
	e.word(int64(len(values)))
	return e.values(ctx, values)
}

func (e *encoder) values(ctx context.Context, values []any) error {
	for _, value := range values {
		if err := e.value(ctx, value); err != nil {
			return err
		}
		if len(e.words) > dataStart-replyStart {
			return errTooMany
		}
	}
	return nil
}

func (e *encoder) word(word int64) {
	e.words = binary.LittleEndian.AppendUint64(e.words, uint64(word))
}

func (e *encoder) begin(kind int64, elementType element.Type, number int64) {
	e.word(kind)
	e.word(int64(elementType))
	e.word(number)
}

func (e *encoder) value(ctx context.Context, value any) error {
	switch v := value.(type) {
	case nil:
		e.begin(kindNone, 0, 0)
	case int32:
		e.begin(kindInt, element.I32, int64(v))
	case int64:
		e.begin(kindInt, element.I64, v)
	case float32:
		e.begin(kindFloat, element.F32, int64(math.Float64bits(float64(v))))
	case float64:
		e.begin(kindFloat, element.F64, int64(math.Float64bits(v)))
	case *core.Tensor:
		return e.tensor(ctx, v)
	case core.Buffer:
		return e.tensor(ctx, v.Tensor)
	case core.Bytes:
		e.begin(kindBytes, 0, int64(len(v)))
		return e.place(len(v), lendBytes(v))
	case []any:
		e.begin(kindList, 0, int64(len(v)))
		return e.values(ctx, v)
	case core.Opaque:
		return status.Errorf(status.Unimplemented, "a result is a %s, which has no form in Python", v.Type)
	default:
		return status.Errorf(status.Unimplemented, "a result is a fence, which has no form in Python")
	}
	return nil
}

func (e *encoder) tensor(ctx context.Context, tensor *core.Tensor) error {
	elementType := element.Type(tensor.Type())
	lend := func(look func([]byte)) error {
		return core.View(ctx, tensor, func(data []core.Raw) { look(bytesOf(data)) })
	}
	if IsOdd(tensor.Type()) {
		wide, err := recode(ctx, tensor, Crossing(tensor.Type()))
		if err != nil {
			return err
		}
		elementType = element.Type(wide.Type)
		lend = lendBytes(wide.Data)
	}
	if elementType.Bits()%8 != 0 {
		return status.Errorf(status.Unimplemented, "a result is a %v tensor, which has no form in NumPy", tensor)
	}
	shape := tensor.Shape()
	e.begin(kindArray, elementType, int64(len(shape)))
	for _, dim := range shape {
		e.word(int64(dim))
	}
	size, err := element.ByteSize(elementType, shape)
	if err != nil {
		return err
	}
	return e.place(size, lend)
}

func (e *encoder) place(size int, lend lender) error {
	place := e.data.take(size)
	if place == nil {
		e.large = append(e.large, func(look func([]byte)) error {
			return lend(func(data []byte) { look(data[:size]) })
		})
		return nil
	}
	return lend(func(data []byte) { copy(place, data) })
}

func lendBytes(data []byte) lender {
	return func(look func([]byte)) error {
		look(data)
		return nil
	}
}
