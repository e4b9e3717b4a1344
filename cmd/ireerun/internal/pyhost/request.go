package pyhost

import (
	"context"
	"encoding/json"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/pyhost/lane"
	"github.com/ireerun/ireerun/cmd/ireerun/internal/pyhost/queue"
	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/status"
)

// operations are in the order of Operation in _wire.py. Each replies, or else returns an error.
var operations = []func(*host, *request) error{
	(*host).open,
	(*host).load,
	(*host).clone,
	(*host).reset,
	(*host).closeModel,
	(*host).call,
	(*host).start,
	(*host).result,
	(*host).done,
	(*host).cancel,
	(*host).watch,
	(*host).nextFinished,
	(*host).upload,
	(*host).download,
	(*host).describeTensor,
}

// request is one that is being answered.
type request struct {
	lane.Head
	lane *lane.Lane
	// ctx ends if Python drops the lane.
	ctx context.Context
}

func (h *host) answer(r *request) error {
	if r.Operation < 0 || r.Operation >= len(operations) {
		return status.Errorf(status.Internal, "Python has asked for operation %d, which does not exist", r.Operation)
	}
	return operations[r.Operation](h, r)
}

// timed returns the context for the work that the request's timeout covers.
func (r *request) timed() (context.Context, context.CancelFunc) {
	return queue.WithTimeout(r.ctx, r.Timeout)
}

func (r *request) reply(values ...any) error { return r.lane.Reply(r.ctx, values) }

func (r *request) replyJSON(value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return r.reply(core.Bytes(data))
}

// keep holds what the request has made, unless Python has stopped waiting and so may have released its ID already.
func (h *host) keep(r *request, id lane.ID, made object) {
	h.objects.add(id, made)
	if r.ctx.Err() != nil {
		h.objects.release(id)
	}
}

// field is a named part of a request that opens or loads. A name may be repeated. The data is not JSON, since a path need not be UTF-8.
type field struct {
	name string
	data []byte
}

func (r *request) fields() ([]field, error) {
	values, err := r.lane.Values(r.ctx, nil)
	if err != nil {
		return nil, err
	}
	var fields []field
	for i := 0; i+1 < len(values); i += 2 {
		name, _ := values[i].(core.Bytes)
		data, _ := values[i+1].(core.Bytes)
		fields = append(fields, field{name: string(name), data: data})
	}
	return fields, nil
}
