package queue

import (
	"context"

	"github.com/ireerun/ireerun/core"
)

// Value is an upload, or a result of a call that may not have run yet. It stays on the device, and can be an argument.
type Value struct {
	queue *Queue
	// maker is nil for an upload. Once it is done without an error, item is set.
	maker *Call
	item  any

	// holds counts the owner, the maker until it is done, and the calls and readers that use the item. It is guarded.
	holds int
	// lastUser is the latest call that was started with the value. It is guarded.
	lastUser *Call
}

// Keep takes over a tensor.
func (q *Queue) Keep(tensor *core.Tensor) *Value { return &Value{queue: q, item: tensor, holds: 1} }

// Hold keeps the item until one more Release. Call it only while another hold is certain to last.
func (v *Value) Hold() {
	v.queue.mu.Lock()
	defer v.queue.mu.Unlock()
	v.holds++
}

// Release gives up a hold. The last closes the item.
func (v *Value) Release() {
	v.queue.mu.Lock()
	v.holds--
	last := v.holds == 0
	v.queue.mu.Unlock()
	if !last {
		return
	}
	core.Results{v.item}.Close()
	if v.maker != nil {
		v.maker.Release()
	}
}

// Settle waits for the calls that were started with the value, since they may change it in place.
func (v *Value) Settle(ctx context.Context) error {
	v.queue.mu.Lock()
	user := v.lastUser
	v.queue.mu.Unlock()
	if user == nil {
		return nil
	}
	return user.await(ctx, user.cleared)
}

// Get waits for the item, as [Call.Wait] does. The item lasts as long as the caller's hold.
func (v *Value) Get(ctx context.Context) (any, error) {
	if v.maker != nil {
		if err := v.maker.Wait(ctx); err != nil {
			return nil, err
		}
	}
	return v.item, nil
}
