package memory

import (
	"context"
	"testing"

	"github.com/ireerun/ireerun/core/internal/link"
	"github.com/ireerun/ireerun/internal/platform"
)

// deviceView is an [Importer] that keeps its own mapping of the latest segment.
type deviceView struct{ bytes []byte }

func (v *deviceView) Import(_ context.Context, file platform.File, size int64) (_ *link.Segment, err error) {
	v.bytes, err = platform.Map(file, size, true)
	return link.NewSegment(nil, size), err
}

func TestImportedMemoryIsWrittenInPlaceButNeverLent(t *testing.T) {
	d := newHostDevice(t, 1<<20+Alignment*16) // Its segments are then not whole pages.
	view := new(deviceView)
	own := new(privateMemory)
	pool := NewPool(Settings{Account: d.account, StagingAccount: d.account, Allocator: own, Importer: view})
	r, err := pool.Allocate(t.Context(), 5, Ordinary)
	d.check(err)
	defer platform.Unmap(view.bytes)
	defer r.Block.Release()
	d.check(r.Write(t.Context(), []byte("hello")))
	if seen := string(view.bytes[r.Offset:r.End()]); seen != "hello" || int64(len(view.bytes))%pageSize != 0 {
		t.Errorf("the device sees %q, in %d bytes", seen, len(view.bytes))
	}
	if !r.Block.UsableBy(pool, true) || r.Block.UsableBy(d.pool, false) {
		t.Error("only its own device should be able to use it")
	}

	constant, err := pool.NewConstantHeap().Allocate(t.Context(), 5, nil)
	d.check(err)
	defer constant.Block.Release()
	if constant.Host() != nil || len(own.sizes) != 1 {
		t.Error("a constant is in memory that the host can write")
	}
}
