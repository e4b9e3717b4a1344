package pyhost

import (
	"github.com/ireerun/ireerun/cmd/ireerun/internal/pyhost/lane"
	"github.com/ireerun/ireerun/cmd/ireerun/internal/pyhost/queue"
	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/status"
)

func (h *host) upload(r *request) error {
	m, err := find[*model](&h.objects, r.Target)
	if err != nil {
		return err
	}
	ctx, cancel := r.timed()
	defer cancel()
	device := m.module.Device()
	values, err := r.lane.LentValues(ctx, device)
	if err != nil {
		return err
	}
	tensor := core.Results(values).Tensor(0)
	if tensor == nil {
		var array core.Array
		if len(values) == 1 {
			array, _ = values[0].(core.Array)
		}
		tensor, err = device.Upload(ctx, array)
		if err != nil {
			return err
		}
	}
	h.keep(r, r.Made, h.opened.Load().queue.Keep(tensor))
	return r.reply()
}

// withItems waits for the values that the request names, and lends their items to use.
// If settled, it also waits for the calls that were started with them.
func (h *host) withItems(r *request, settled bool, use func(items []any) error) error {
	values, err := h.arguments(r.lane.Values(r.ctx, nil))
	if err != nil {
		return err
	}
	defer values.Close()
	ctx, cancel := r.timed()
	defer cancel()
	items := make([]any, len(values))
	for i := range values {
		value, ok := values[i].(*queue.Value)
		if !ok {
			return errGone
		}
		items[i], err = value.Get(ctx)
		if err == nil && settled {
			err = value.Settle(ctx)
		}
		if err != nil {
			return err
		}
	}
	return use(items)
}

func (h *host) download(r *request) error {
	return h.withItems(r, true, func(items []any) error { return r.reply(items...) })
}

// describeTensor replies with the element type, and then each dimension.
func (h *host) describeTensor(r *request) error {
	return h.withItems(r, false, func(items []any) error {
		tensor := core.Results(items).Tensor(0)
		if tensor == nil {
			return status.Errorf(status.InvalidArgument, "this result is not a tensor, so it has no shape or dtype")
		}
		words := []any{int64(lane.Crossing(tensor.Type()))}
		for _, dim := range tensor.Shape() {
			words = append(words, int64(dim))
		}
		return r.reply(words...)
	})
}
