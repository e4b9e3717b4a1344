package core

import (
	"context"

	"github.com/ireerun/ireerun/core/internal/memory"
	"github.com/ireerun/ireerun/core/internal/natives"
	"github.com/ireerun/ireerun/core/internal/sched"
	"github.com/ireerun/ireerun/internal/element"
	"github.com/ireerun/ireerun/internal/hostvalue"
	"github.com/ireerun/ireerun/internal/signature"
	"github.com/ireerun/ireerun/internal/status"
)

// A module may store booleans eight to a byte. The application sees a byte for each in any case, so this file converts
// them as they pass in and out.

// uploadPacked is [Array.upload] for booleans that the module reads packed.
func (a Array) uploadPacked(ctx context.Context, heap *memory.Heap) (*natives.View, error) {
	count, err := a.checkedSize()
	if err != nil {
		return nil, err
	}
	packed := Array{Type: U8, Shape: []int{hostvalue.PackedSize(count)}}
	if a.Data != nil {
		packed.Data, err = hostvalue.PackBooleans(ctx, a.Data)
		if err != nil {
			return nil, err
		}
	}
	bytes, err := packed.upload(ctx, heap)
	if err != nil {
		return nil, err
	}
	defer bytes.Release()
	return natives.NewPackedView(bytes.Buffer, a.Shape), nil
}

// packedOtherwise reports whether view has booleans, and p is known to take them in their other form.
func packedOtherwise(view *natives.View, p *signature.Param) bool {
	if view.Type != element.Bool {
		return false
	}
	if p.TakesPacked(view.Type, view.Shape) {
		return !view.Packed
	}
	return view.Packed && p.Bytes >= view.Count()
}

// isLonePackedBoolean reports whether a result is one bit of a byte, which its length does not show.
func isLonePackedBoolean(view *natives.View, p *signature.Param) bool {
	return p.Packed && view.Type == element.Bool && view.Count() == 1
}

// downloadToRepack returns the content of an argument that must be converted on the host.
func (e *encoder) downloadToRepack(view *natives.View, ready sched.Points) (Array, error) {
	ready = ready.Join(e.wait)
	if reached, err := ready.Query(); err == nil && !reached && e.host.Detached() {
		return Array{}, status.Errorf(status.FailedPrecondition,
			"the %v tensor must be converted to or from packed booleans, which cannot be queued; "+
				"wait until it is ready and the wait fence is reached, or pass a []bool", view)
	}
	if err := e.host.Wait(ready, sched.Forever, nil); err != nil {
		return Array{}, err
	}
	data, err := view.Download(e.host.Context)
	return Array{Type: Bool, Shape: view.Shape, Data: data}, err
}
