package device

import (
	"errors"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/hashicorp/go-hclog"

	"github.com/ireerun/ireerun/core/hal"
	"github.com/ireerun/ireerun/core/internal/memory"
	"github.com/ireerun/ireerun/core/internal/supervisor"
	"github.com/ireerun/ireerun/internal/plugin/discovery"
	"github.com/ireerun/ireerun/internal/plugin/plugintest"
	"github.com/ireerun/ireerun/internal/status"
)

var fake = Config{Driver: plugintest.Name, InProcess: true}

func start(t *testing.T, driver plugintest.Driver, config Config) *Device {
	t.Helper()
	discovery.Embed(driver)
	set, err := NewSet([]Config{config}, discovery.Search{}, supervisor.Output{Logger: hclog.NewNullLogger()})
	plugintest.Check(t, err)
	t.Cleanup(set.Close)
	return set.Devices[0]
}

func sessionOf(t *testing.T, d *Device) *Session {
	t.Helper()
	s, err := d.Session(t.Context())
	plugintest.Check(t, err)
	return s
}

func crash(s *Session) {
	s.driver.Process.Kill("of a test")
	<-s.accounted
}

func TestStatusFollowsTheDevicesLife(t *testing.T) {
	const capacity, size = 64 << 20, 1024
	mayOpen := make(chan struct{})
	d := start(t, plugintest.Driver{Capacity: capacity, OnOpen: func(hal.Settings) error {
		select {
		case <-mayOpen:
		case <-t.Context().Done():
		}
		return nil
	}}, fake)
	expectState(t, d, Starting)

	close(mayOpen)
	first := sessionOf(t, d)
	_, err := first.Memory.Allocate(t.Context(), size, memory.Ordinary)
	plugintest.Check(t, err)
	if s := d.Status(); s.State != Ready || s.Restarts != 0 || s.Memory.InUse != size || s.Memory.Limit != capacity {
		t.Errorf("once started: %+v", s)
	}

	crash(first)
	if s := d.Status(); s.State != Lost || status.Of(s.LastError) != status.DeviceLost || s.Info.Name != plugintest.Name || s.Memory.InUse != 0 {
		t.Errorf("once lost: %+v", s)
	}

	sessionOf(t, d)
	if s := d.Status(); s.State != Ready || s.Restarts != 1 || s.LastError == nil || s.Memory.Peak != size {
		t.Errorf("once restarted: %+v", s)
	}

	d.set.Close()
	expectState(t, d, Closed)
	_, err = d.Session(t.Context())
	if status.Of(err) != status.Cancelled {
		t.Errorf("a closed device answered %v", err)
	}
}

func TestCallersShareOneRestart(t *testing.T) {
	var opens atomic.Int32
	d := start(t, plugintest.Driver{OnOpen: func(hal.Settings) error {
		opens.Add(1)
		return nil
	}}, fake)
	crash(sessionOf(t, d))
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			s, err := d.Session(t.Context())
			if err != nil || s.Err() != nil {
				t.Errorf("a caller got no live session: %v", err)
			}
		})
	}
	callers.Wait()
	if opens.Load() != 2 {
		t.Errorf("the device was opened %d times, want 2", opens.Load())
	}
}

func TestFailedStartsCountUntilReset(t *testing.T) {
	var opens atomic.Int32
	config := fake
	config.Restart.Attempts = 2
	d := start(t, plugintest.Driver{OnOpen: func(hal.Settings) error {
		if opens.Add(1) <= 2 {
			return hal.NotFound
		}
		return nil
	}}, config)
	for i, want := range []status.Code{status.NotFound, status.NotFound, status.Unavailable} {
		_, err := d.Session(t.Context())
		if status.Of(err) != want {
			t.Fatalf("caller %d got %v, want %v", i, err, want)
		}
	}
	expectState(t, d, Down)
	plugintest.Check(t, d.Reset(t.Context()))
	sessionOf(t, d)
	expectState(t, d, Ready)
}

func TestRestartKeepsToTheChoiceThatFirstOpened(t *testing.T) {
	var firstChoiceTries atomic.Int32
	config := fake
	config.Driver += "://absent"
	config.Fallback = []Config{fake}
	d := start(t, plugintest.Driver{OnOpen: func(settings hal.Settings) error {
		if settings.Path == "" {
			return nil
		}
		firstChoiceTries.Add(1)
		return hal.NotFound
	}}, config)
	crash(sessionOf(t, d))
	sessionOf(t, d)
	if s := d.Status(); s.Driver != fake.Driver || !errors.Is(s.FellBack, hal.NotFound) {
		t.Errorf("the status is %+v", s)
	}
	if firstChoiceTries.Load() != 1 {
		t.Errorf("the first choice was tried %d times", firstChoiceTries.Load())
	}
}
