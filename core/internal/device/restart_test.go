package device

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ireerun/ireerun/core/internal/sched"
	"github.com/ireerun/ireerun/internal/plugin/plugintest"
	"github.com/ireerun/ireerun/internal/status"
)

var errCrash = errors.New("the crash")

// idleDevice returns a device that has only its restart policy. Tests use it under synctest, whose clock is exact.
func idleDevice(policy RestartPolicy) *Device {
	return &Device{Name: "test", set: &Set{Scheduler: sched.New()}, choices: []Config{Config{Restart: policy}.withDefaults()}}
}

func (d *Device) loseUnblamed() { d.noteLoss(errCrash, false, false) }

func TestBackoffDoublesFromTheSecondFailureUpToALimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := idleDevice(RestartPolicy{Backoff: time.Second})
		for i, want := range []time.Duration{0, time.Second, 2 * time.Second, 4 * time.Second, longestBackoff} {
			d.loseUnblamed()
			if got := d.backoffLocked(); got != want {
				t.Errorf("after %d failures the wait is %v, want %v", i+1, got, want)
			}
		}
		for range 2000 { // The doubling would overflow even a float.
			d.loseUnblamed()
		}
		time.Sleep(time.Second)
		if got := d.backoffLocked(); got != longestBackoff-time.Second {
			t.Errorf("a second after very many failures the wait is %v", got)
		}
	})
}

func TestWhichLossesCount(t *testing.T) {
	const before = 3
	for _, test := range []struct {
		blamed, worked bool
		want           int
	}{
		{want: before + 1},
		{blamed: true, want: before},
		{worked: true, want: 1},
		{blamed: true, worked: true, want: 0},
	} {
		d := idleDevice(RestartPolicy{})
		d.failures = before
		d.noteLoss(errCrash, test.blamed, test.worked)
		if d.failures != test.want {
			t.Errorf("%+v: the count is %d", test, d.failures)
		}
	}
}

func expectState(t *testing.T, d *Device, want State) {
	t.Helper()
	if got := d.Status().State; got != want {
		t.Fatalf("the device is %s, want %s", got, want)
	}
}

func expectRefusal(t *testing.T, d *Device, words string) {
	t.Helper()
	expectState(t, d, Down)
	_, err := d.Session(t.Context())
	if status.Of(err) != status.Unavailable || !errors.Is(err, errCrash) || !strings.Contains(err.Error(), words) {
		t.Fatalf("got %v, want a refusal with its cause and %q", err, words)
	}
}

func TestFailuresInARowKeepTheDeviceDownForTheCooldown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := idleDevice(RestartPolicy{Attempts: 2, Cooldown: time.Minute})
		d.loseUnblamed()
		expectState(t, d, Lost)
		d.loseUnblamed()
		time.Sleep(59 * time.Second)
		expectRefusal(t, d, "after 2 failures in a row, and will be tried again in 1s")
		time.Sleep(time.Second)
		expectState(t, d, Lost)
		d.loseUnblamed()
		expectRefusal(t, d, "after 3 failures in a row")
		plugintest.Check(t, d.Reset(t.Context()))
		expectState(t, d, Lost)
	})
}

func TestNeverKeepsTheDeviceDownUntilReset(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := idleDevice(RestartPolicy{Never: true})
		d.noteLoss(errCrash, true, true)
		time.Sleep(24 * time.Hour)
		expectRefusal(t, d, "never to restart")
		plugintest.Check(t, d.Reset(t.Context()))
		expectState(t, d, Lost)
	})
}
