package pyhost

import (
	"sync"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/pyhost/lane"
	"github.com/ireerun/ireerun/cmd/ireerun/internal/pyhost/queue"
	"github.com/ireerun/ireerun/internal/status"
)

var errGone = status.Errorf(status.FailedPrecondition, "the model, call or tensor is closed")

// object is a lane, a model, a started call or a value.
type object interface{ Release() }

// objects holds what Python has handles to.
type objects struct {
	mu   sync.Mutex
	byID map[lane.ID]object
}

func (o *objects) add(id lane.ID, added object) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.byID == nil {
		o.byID = map[lane.ID]object{}
	}
	o.byID[id] = added
}

// release ignores an ID that names nothing, since Python repeats those that it may not have delivered.
func (o *objects) release(ids ...lane.ID) {
	for _, id := range ids {
		o.mu.Lock()
		released := o.byID[id]
		delete(o.byID, id)
		o.mu.Unlock()
		if released != nil {
			released.Release()
		}
	}
}

// releaseCalls lets go of all calls and their results, so that failures which nobody has seen are logged.
func (o *objects) releaseCalls() {
	var ids []lane.ID
	o.mu.Lock()
	for id, held := range o.byID {
		switch held.(type) {
		case *queue.Call, *queue.Value:
			ids = append(ids, id)
		}
	}
	o.mu.Unlock()
	o.release(ids...)
}

func find[T object](o *objects, id lane.ID) (T, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	found, ok := o.byID[id].(T)
	if !ok {
		return found, errGone
	}
	return found, nil
}

// hold returns a value that the caller releases.
func (o *objects) hold(id lane.ID) (*queue.Value, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	value, ok := o.byID[id].(*queue.Value)
	if !ok {
		return nil, errGone
	}
	value.Hold()
	return value, nil
}

// holdAll replaces each ID among the items by its value, which it holds. Even after an error, close them as arguments.
func (o *objects) holdAll(items []any) error {
	for i, item := range items {
		switch v := item.(type) {
		case lane.ID:
			value, err := o.hold(v)
			if err != nil {
				return err
			}
			items[i] = value
		case []any:
			if err := o.holdAll(v); err != nil {
				return err
			}
		}
	}
	return nil
}
