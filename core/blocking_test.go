package core_test

import (
	"context"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ireerun/ireerun/core"
	"github.com/ireerun/ireerun/internal/systemtest"
)

// impatient is a context that ends when it is looked at for the third time, which needs no clock.
type impatient struct {
	context.Context
	cancel context.CancelFunc
	left   atomic.Int32
}

func endsMidway(t *testing.T) context.Context {
	c := new(impatient)
	c.Context, c.cancel = context.WithCancel(t.Context())
	c.left.Store(3)
	return c
}

func (c *impatient) Err() error {
	if c.left.Add(-1) <= 0 {
		c.cancel()
	}
	return c.Context.Err()
}

func TestLargeCopiesEndWithTheirContext(t *testing.T) {
	onEach(t, func(t *testing.T, device core.DeviceConfig) {
		d, data := open(t, device).Devices()[0], make([]float32, 8<<20)
		tensor := must(d.Upload(t.Context(), core.ArrayOf(data)))(t)
		defer tensor.Close()
		wantError(t, core.Write(endsMidway(t), tensor, data), core.ErrCancelled)
		wantError(t, errorOf(core.Read[float32](endsMidway(t), tensor)), core.ErrCancelled)
		wantError(t, errorOf(tensor.Download(endsMidway(t))), core.ErrCancelled)
		wantError(t, errorOf(d.Upload(endsMidway(t), core.ArrayOf(data))), core.ErrCancelled)
	})
	wantError(t, errorOf(open(t).Devices()[0].NewTensor(endsMidway(t), core.F32, 8<<20)), core.ErrCancelled)
}

// endsWhenWatched is a context that passes a function's first check, and ends as soon as something watches it.
type endsWhenWatched struct {
	context.Context
	cancel context.CancelFunc
}

func (c endsWhenWatched) Done() <-chan struct{} {
	c.cancel()
	return c.Context.Done()
}

func TestLoadBytesStopsCopyingBeforeItReturns(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	data := make([]byte, 16<<20)
	_, err := open(t).LoadBytes(endsWhenWatched{ctx, cancel}, data)
	wantError(t, err, core.ErrCancelled, "while copying the module")
	clear(data) // The race detector sees a copy that goes on.
}

func TestLoadFromASilentPipeEndsWithItsContextOrWithClose(t *testing.T) {
	path := filepath.Join(t.TempDir(), "pipe")
	systemtest.MakePipe(t, path)
	rt := open(t)
	wantDeadline(t, 20*time.Millisecond, "while reading", func(ctx context.Context) error { return errorOf(rt.Load(ctx, path)) })
	writer := must(os.OpenFile(path, os.O_WRONLY, 0))(t)
	defer writer.Close()
	eventually(t, "the abandoned reader goes", func() bool { return errorOf(writer.WriteString("x")) != nil })
	time.AfterFunc(20*time.Millisecond, func() { rt.Close() })
	wantError(t, errorOf(rt.Load(context.Background(), path)), core.ErrCancelled, "closed")
}
