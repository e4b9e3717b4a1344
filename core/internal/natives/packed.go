package natives

import (
	"context"

	"github.com/ireerun/ireerun/internal/element"
	"github.com/ireerun/ireerun/internal/hostvalue"
	"github.com/ireerun/ireerun/internal/status"
)

// The compiler stores booleans eight to a byte in a tensor with #iree_encoding.packed_storage, and in every tensor
// with --iree-experimental-packed-i1-storage. A view of them has the same type as one with a byte for each, so only
// the length of its buffer tells them apart.

// holdsPacked reports whether length bytes can only be the packed form of a tensor.
func holdsPacked(length int64, t element.Type, shape []int) bool {
	if t != element.Bool {
		return false
	}
	count, err := element.ByteSize(t, shape)
	return err == nil && isPackedSize(length, count)
}

func isPackedSize(length int64, count int) bool {
	return count > 1 && length == int64(hostvalue.PackedSize(count))
}

// NewPackedView returns a view of booleans that fill buffer at eight to a byte. It copies shape, and takes its own
// reference to the buffer.
func NewPackedView(buffer *Buffer, shape []int) *View {
	v := views.Get().(*View)
	*v = View{Buffer: buffer, Type: element.Bool, Encoding: DenseRowMajor, Shape: append(v.Shape[:0], shape...), Packed: true}
	buffer.Retain()
	v.refs.Store(1)
	return v
}

// Count returns the number of elements.
func (v *View) Count() int { return hostvalue.Layout{Shape: v.Shape}.Count() }

// Download returns a copy of the elements, in which each boolean has a byte.
func (v *View) Download(ctx context.Context) ([]byte, error) {
	data := make([]byte, v.Buffer.Length)
	if err := v.Buffer.Read(ctx, data); err != nil {
		return nil, err
	}
	if v.Packed {
		return hostvalue.UnpackBooleans(ctx, data, v.Count())
	}
	return data, nil
}

// booleanBuffer returns a new reference to the memory of a view of booleans, which remembers how many they are.
func booleanBuffer(view *View) *Buffer {
	view.Buffer.Block.Retain()
	buffer := NewBuffer(view.Buffer.Range)
	buffer.booleans = view.Count()
	return buffer
}

// checkPacking refuses booleans that are not stored as a module expects, given the bytes that it says it needs.
// It catches what could not be converted beforehand, because the signature does not tell.
func (b *Buffer) checkPacking(needed int64) error {
	count := int64(b.booleans)
	switch {
	case b.Length == count && isPackedSize(needed, b.booleans):
		return status.Errorf(status.InvalidArgument,
			"an input has a byte for each of its %d booleans, but the module reads them packed, and its signature does not say so; "+
				"give the tensor a static shape, or make it an argument with #iree_encoding.packed_storage", count)
	case needed == count && isPackedSize(b.Length, b.booleans):
		return status.Errorf(status.InvalidArgument,
			"an input has %d booleans packed eight to a byte, but the module reads a byte for each; pass what its Download returns", count)
	}
	return nil
}
