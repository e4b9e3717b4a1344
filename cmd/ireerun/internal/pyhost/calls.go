package pyhost

import (
	"context"

	"github.com/ireerun/ireerun/cmd/ireerun/internal/pyhost/lane"
	"github.com/ireerun/ireerun/cmd/ireerun/internal/pyhost/queue"
	"github.com/ireerun/ireerun/internal/status"
)

// prepare returns what a request to call or start names.
func (h *host) prepare(ctx context.Context, r *request) (*model, *function, queue.Arguments, error) {
	m, err := find[*model](&h.objects, r.Target)
	if err != nil {
		return nil, nil, nil, err
	}
	if r.Function < 0 || r.Function >= len(m.functions) {
		return nil, nil, nil, status.Errorf(status.Internal, "Python has asked for function %d, which does not exist", r.Function)
	}
	values, err := r.lane.Arguments(ctx, m.Module().Device())
	if err != nil {
		return nil, nil, nil, err
	}
	args := queue.Arguments(values)
	if err := h.objects.holdAll(args); err != nil {
		args.Close()
		return nil, nil, nil, err
	}
	return m, m.functions[r.Function], args, nil
}

func (h *host) call(r *request) error {
	ctx, cancel := r.timed()
	defer cancel()
	m, f, args, err := h.prepare(ctx, r)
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
	ctx, cancel := r.timed()
	defer cancel()
	m, f, args, err := h.prepare(ctx, r)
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
	return h.download(r)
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
	if err := started.Cancel(r.ctx); err != nil {
		return err
	}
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
