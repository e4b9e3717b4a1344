package pyhost

import (
	"github.com/ireerun/ireerun/cmd/ireerun/internal/pyhost/lane"
	"github.com/ireerun/ireerun/cmd/ireerun/internal/pyhost/queue"
	"github.com/ireerun/ireerun/internal/status"
)

// callee returns what a request to call or start names.
func (h *host) callee(r *request) (*model, *function, error) {
	m, err := find[*model](&h.objects, r.Target)
	if err != nil {
		return nil, nil, err
	}
	if r.Function < 0 || r.Function >= len(m.functions) {
		return nil, nil, status.Errorf(status.Internal, "Python has asked for function %d, which does not exist", r.Function)
	}
	return m, m.functions[r.Function], nil
}

// arguments takes the results of a lane's Values, and holds the values that they name. The caller closes them.
func (h *host) arguments(values []any, err error) (queue.Arguments, error) {
	if err == nil {
		err = h.objects.holdAll(values)
	}
	if err != nil {
		queue.Arguments(values).Close()
		return nil, err
	}
	return values, nil
}

func (h *host) call(r *request) error {
	m, f, err := h.callee(r)
	if err != nil {
		return err
	}
	ctx, cancel := r.timed()
	defer cancel()
	args, err := h.arguments(r.lane.LentValues(ctx, m.module.Device()))
	if err != nil {
		return err
	}
	results, err := m.Call(ctx, f, args)
	if err != nil {
		return err
	}
	defer results.Close()
	return r.reply(results...)
}

// start names the call r.Made, and its results the IDs that follow that.
func (h *host) start(r *request) error {
	m, f, err := h.callee(r)
	if err != nil {
		return err
	}
	args, err := h.arguments(r.lane.Values(r.ctx, m.module.Device()))
	if err != nil {
		return err
	}
	started, results, err := m.Start(r.ctx, r.Timeout, f, args)
	if err != nil {
		return err
	}
	for i, result := range results {
		h.keep(r, r.Made+1+lane.ID(i), result)
	}
	h.keep(r, r.Made, started)
	return r.reply()
}

// result waits for a call, and replies with the values that the request names.
func (h *host) result(r *request) error {
	started, err := find[*queue.Call](&h.objects, r.Target)
	if err != nil {
		return err
	}
	ctx, cancel := r.timed()
	defer cancel()
	if err := started.Wait(ctx); err != nil {
		return err
	}
	return h.withItems(r, false, func(items []any) error { return r.reply(items...) })
}

func (h *host) done(r *request) error {
	started, err := find[*queue.Call](&h.objects, r.Target)
	if err != nil {
		return err
	}
	select {
	case <-started.Done():
		return r.reply(int32(1))
	default:
		return r.reply(int32(0))
	}
}

func (h *host) cancel(r *request) error {
	started, err := find[*queue.Call](&h.objects, r.Target)
	if err != nil {
		return err
	}
	started.Cancel()
	return r.reply()
}

// watch has nextFinished reply with r.Made, once the call is done.
func (h *host) watch(r *request) error {
	started, err := find[*queue.Call](&h.objects, r.Target)
	if err != nil {
		return err
	}
	go func() {
		<-started.Done()
		h.finished <- r.Made
	}()
	return r.reply()
}

func (h *host) nextFinished(r *request) error {
	select {
	case id := <-h.finished:
		return r.reply(int64(id))
	case <-r.ctx.Done():
		return status.FromContext(r.ctx)
	}
}
